// A message broker. Each subscriber has a queue, and acknowledges a batch when it asks for the next. A few are slow.
#include <tern/tern.h>

#include <deque>
#include <string>
#include <vector>

#include "workload.h"

namespace bench {
namespace {

using tern::make;
using tern::Ptr;
using tern::String;

constexpr size_t kMaxBacklog = 1000;

struct Message {
  int64_t id;
  String topic;
  tern::Slice<char> body;
};

struct Delivery {
  Ptr<Message> message;
  int64_t tag;
};

struct Subscriber {
  size_t batch = 0;
  int64_t next_tag = 0;
  std::deque<Ptr<Delivery>> queue;
  tern::Map<int64_t, Ptr<Delivery>> unacknowledged;
};

struct Topic {
  String name;
  std::vector<Ptr<Subscriber>> subscribers;
};

class Broker {
 public:
  void subscribe(const std::string& name, const Ptr<Subscriber>& subscriber) {
    Ptr<Topic>& topic = topics_[name];
    if (!topic) topic = make<Topic>(name);
    topic->subscribers.push_back(subscriber);
  }

  void publish(const std::string& name, int64_t id, size_t size) {
    const auto found = topics_.find(name);
    if (found == topics_.end()) return;
    const Topic& topic = *found->second;
    const Ptr<Message> message = make<Message>(id, topic.name, tern::Slice<char>(size));
    for (const Ptr<Subscriber>& subscriber : topic.subscribers) {
      if (subscriber->queue.size() == kMaxBacklog) subscriber->queue.pop_front();
      subscriber->queue.push_back(make<Delivery>(message, subscriber->next_tag++));
    }
  }

 private:
  tern::Map<String, Ptr<Topic>> topics_;
};

tern::Vector<Ptr<Delivery>> fetch(Subscriber& subscriber) {
  tern::Vector<Ptr<Delivery>> batch;
  for (; batch.size() < subscriber.batch && !subscriber.queue.empty(); subscriber.queue.pop_front()) {
    batch.push_back(subscriber.queue.front());
    subscriber.unacknowledged[batch.back()->tag] = batch.back();
  }
  return batch;
}

struct Client {
  Ptr<Subscriber> subscriber;
  tern::Vector<Ptr<Delivery>> batch;
};

uint64_t broker(Arguments args) {
  Random random;
  const Timed timed;
  const auto any_topic = [&] { return "orders.region." + std::to_string(random.below(args[0] / 3)); };
  Broker broker;
  tern::Vector<Client> clients(args[0]);
  for (Client& client : clients) {
    client.subscriber = make<Subscriber>(random.below(20) == 0 ? 1U : 32U);
    for (int i = 0; i < 2; ++i) broker.subscribe(any_topic(), client.subscriber);
  }
  uint64_t sum = 0;
  for (int64_t id = 0; id < args[1]; ++id) {
    const std::string topic = any_topic();
    broker.publish(topic, id, 32 + random.below(400));
    Client& client = clients[random.below(args[0])];
    for (const Ptr<Delivery>& delivery : client.batch) client.subscriber->unacknowledged.erase(delivery->tag);
    client.batch = fetch(*client.subscriber);
    for (const Ptr<Delivery>& delivery : client.batch) sum += delivery->message->id + delivery->message->body.size();
  }
  return sum;
}

const Register kWorkloads{{"broker", "SUBSCRIBERS MESSAGES", broker}};

}  // namespace
}  // namespace bench
