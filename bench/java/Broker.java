import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The twin of ../cpp/programs/broker.cc. */
final class Broker {
  static final int MAX_BACKLOG = 1000;

  record Message(long id, String topic, byte[] body) {}

  record Delivery(Message message, long tag) {}

  record Topic(String name, List<Subscriber> subscribers) {}

  static final class Subscriber {
    int batch;
    long nextTag;
    final ArrayDeque<Delivery> queue = new ArrayDeque<>();
    final Map<Long, Delivery> unacknowledged = new HashMap<>();

    List<Delivery> fetch() {
      var fetched = new ArrayList<Delivery>();
      while (fetched.size() < batch && !queue.isEmpty()) {
        Delivery delivery = queue.removeFirst();
        fetched.add(delivery);
        unacknowledged.put(delivery.tag, delivery);
      }
      return fetched;
    }
  }

  static final class Client {
    final Subscriber subscriber = new Subscriber();
    List<Delivery> batch = List.of();
  }

  final Map<String, Topic> topics = new HashMap<>();

  void subscribe(String name, Subscriber subscriber) {
    topics.computeIfAbsent(name, key -> new Topic(key, new ArrayList<>())).subscribers.add(subscriber);
  }

  void publish(String name, long id, int size) {
    Topic topic = topics.get(name);
    if (topic == null) return;
    var message = new Message(id, topic.name, new byte[size]);
    for (Subscriber subscriber : topic.subscribers) {
      if (subscriber.queue.size() == MAX_BACKLOG) subscriber.queue.removeFirst();
      subscriber.queue.addLast(new Delivery(message, subscriber.nextTag++));
    }
  }

  long run(int subscribers, int messages) {
    var random = new Workloads.SplitMix();
    var clients = new Client[subscribers];
    for (int i = 0; i < subscribers; i++) {
      clients[i] = new Client();
      clients[i].subscriber.batch = random.below(20) == 0 ? 1 : 32;
      for (int j = 0; j < 2; j++) subscribe("orders.region." + random.below(subscribers / 3), clients[i].subscriber);
    }
    long sum = 0;
    for (int id = 0; id < messages; id++) {
      publish("orders.region." + random.below(subscribers / 3), id, 32 + random.below(400));
      Client client = clients[random.below(subscribers)];
      for (Delivery delivery : client.batch) client.subscriber.unacknowledged.remove(delivery.tag);
      client.batch = client.subscriber.fetch();
      for (Delivery delivery : client.batch) sum += delivery.message.id + delivery.message.body.length;
    }
    return sum;
  }
}
