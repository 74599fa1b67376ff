// Real database clients on goroutines, against real servers on loopback, under constant collection.
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <memory>
#include <vector>

#include "helpers/constant_collection.h"
#include "helpers/directory.h"
#include "sched/support.h"

namespace tern::test {
namespace {

constexpr int kClients = 40, kQueries = 25;
constexpr uid_t kNobody = 65534;

// Empty if nothing matches.
std::string find_program(const char* pattern) {
  glob_t found{};
  const std::string path = glob(pattern, 0, nullptr, &found) == 0 ? found.gl_pathv[found.gl_pathc - 1] : "";
  globfree(&found);
  return path;
}

std::string port_of(const net::Listener& listener) {
  return listener.address().substr(listener.address().rfind(':') + 1);
}

// It runs without privilege, since PostgreSQL refuses root, and does not outlive the test.
class Program {
 public:
  Program(const TemporaryDirectory& directory, std::vector<std::string> words) {
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    char* no_variables[] = {nullptr};
    const bool is_root = geteuid() == 0;
    EXPECT_TRUE(!is_root || chown(directory.path().c_str(), kNobody, kNobody) == 0);
    id_ = fork();
    if (id_ != 0) return;
    if (is_root && (setgroups(0, nullptr) != 0 || setgid(kNobody) != 0 || setuid(kNobody) != 0)) _exit(1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    if (chdir(directory.path().c_str()) == 0) execve(arguments[0], arguments.data(), no_variables);
    _exit(1);
  }
  ~Program() {
    if (id_ > 0 && kill(id_, SIGINT) == 0) wait();
  }

  int wait() {
    int status = -1;
    waitpid(std::exchange(id_, 0), &status, 0);
    return status;
  }

 private:
  pid_t id_ = 0;
};

template <typename Client>
void run_clients(Client client) {
  const uint64_t cycles = mem_stats().num_gc;
  {
    WaitGroup group;
    for (int id = 0; id < kClients; ++id) group.go(client, id);
  }
  EXPECT_GT(mem_stats().num_gc, cycles + 2);
}

// `call` returns whether it timed out. One that starts its time again after each interruption would never return.
template <typename Call>
void expect_timeout(Clock::duration least, Call call) {
  on_both([&] {
    keep_alive(make<int>());
    const Time start = Clock::now();
    EXPECT_TRUE(call());
    EXPECT_GE(Clock::now() - start, least);
  });
}

auto connect_to_postgres(const std::string& port, int timeout = 60) {
  const std::string settings =
      "hostaddr=127.0.0.1 user=tern dbname=postgres sslmode=disable gssencmode=disable port=" + port +
      " connect_timeout=" + std::to_string(timeout);
  return std::unique_ptr<PGconn, void (*)(PGconn*)>(PQconnectdb(settings.c_str()), PQfinish);
}

// The first value, or the error.
std::string ask(PGconn* connection, const std::string& query) {
  const std::unique_ptr<PGresult, void (*)(PGresult*)> result(PQexec(connection, query.c_str()), PQclear);
  return PQresultStatus(result.get()) == PGRES_TUPLES_OK ? PQgetvalue(result.get(), 0, 0) : PQerrorMessage(connection);
}

TEST(Databases, LibpqGivesRightAnswersAndKeepsItsTimeouts) {
  const std::string bin = find_program("/usr/lib/postgresql/*/bin");
  if (bin.empty() || access((bin + "/postgres").c_str(), X_OK) != 0) GTEST_SKIP() << "PostgreSQL is not installed";
  const TemporaryDirectory directory;
  ASSERT_EQ(Program(directory, {bin + "/initdb", "-D", "data", "-U", "tern", "-A", "trust", "--no-sync"}).wait(), 0);
  const std::string port = port_of(*net::listen("127.0.0.1:0"));
  const Program server(directory, {bin + "/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c",
                                   "log_min_messages=panic"});
  ASSERT_TRUE(eventually([&] { return PQstatus(connect_to_postgres(port).get()) == CONNECTION_OK; }));

  const ConstantCollection collecting;
  run_clients([&](int id) {
    const auto connection = connect_to_postgres(port);
    for (int i = 0; i < kQueries; ++i) {
      const Ptr<std::string> product = make<std::string>(std::to_string(id * i));
      const std::string query = "select " + std::to_string(id) + " * " + std::to_string(i) + ", pg_sleep(0.002)";
      ASSERT_EQ(ask(connection.get(), query), *product);
    }
  });
  expect_timeout(100ms, [&] {
    const std::string answer =
        ask(connect_to_postgres(port).get(), "set statement_timeout = 100; select pg_sleep(600)");
    return answer.find("statement timeout") != std::string::npos;
  });
  const net::Listener mute = *net::listen("127.0.0.1:0");
  expect_timeout(1s, [&] {
    return std::string(PQerrorMessage(connect_to_postgres(port_of(mute), 2).get())).find("timeout") !=
           std::string::npos;
  });
}

auto connect_to_redis(const std::string& port) {
  redisContext* const context = redisConnectWithTimeout("127.0.0.1", std::stoi(port), {60, 0});
  return std::unique_ptr<redisContext, void (*)(redisContext*)>(context, redisFree);
}

// Null after an error.
auto ask(redisContext* context, const std::string& command) {
  auto* const reply = static_cast<redisReply*>(redisCommand(context, command.c_str()));
  return std::unique_ptr<redisReply, void (*)(void*)>(reply, freeReplyObject);
}

TEST(Databases, HiredisGivesRightAnswersAndKeepsItsTimeouts) {
  const std::string program = find_program("/usr/bin/redis-server");
  if (program.empty()) GTEST_SKIP() << "Redis is not installed";
  const TemporaryDirectory directory;
  const std::string port = port_of(*net::listen("127.0.0.1:0"));
  const Program server(directory, {program, "--bind", "127.0.0.1", "--port", port, "--save", ""});
  ASSERT_TRUE(eventually([&] { return connect_to_redis(port)->err == 0; }));

  const ConstantCollection collecting;
  // Each waits in the server for what its neighbour pushes.
  run_clients([&](int id) {
    const auto context = connect_to_redis(port);
    for (int i = 0; i < kQueries; ++i) {
      const Ptr<std::string> value = make<std::string>(std::to_string(i));
      ASSERT_TRUE(ask(context.get(), "RPUSH list" + std::to_string((id + 1) % kClients) + " " + *value));
      const auto reply = ask(context.get(), "BLPOP list" + std::to_string(id) + " 0");
      ASSERT_TRUE(reply && reply->elements == 2);
      ASSERT_EQ(reply->element[1]->str, *value);
      usleep(2000);
    }
  });
  expect_timeout(250ms, [&] {
    const auto context = connect_to_redis(port);
    redisSetTimeout(context.get(), {0, 300'000});
    return !ask(context.get(), "BLPOP empty 0") && errno == EAGAIN;
  });
}

}  // namespace
}  // namespace tern::test
