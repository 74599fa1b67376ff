// Real database clients on goroutines, against real servers on loopback, under constant collection.
#include <fcntl.h>
#include <glob.h>
#include <gmock/gmock.h>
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
#include "helpers/sockets.h"
#include "libpq_recipe.inc"

namespace tern::test {
namespace {

using testing::HasSubstr;

constexpr int kClients = 40, kQueries = 25;
constexpr uid_t kNobody = 65534;

// Empty if nothing matches.
std::string find_program(const char* pattern) {
  glob_t found{};
  const std::string path = glob(pattern, 0, nullptr, &found) == 0 ? found.gl_pathv[found.gl_pathc - 1] : "";
  globfree(&found);
  return path;
}

std::string port_of(const net::Listener& listener) { return port_in(listener.address()).substr(1); }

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

std::string postgres_at(const std::string& port) {
  return "hostaddr=127.0.0.1 user=tern dbname=postgres sslmode=disable gssencmode=disable port=" + port;
}

pg::Connection connect_to_postgres(const std::string& port, int timeout = 60) {
  return {PQconnectdb((postgres_at(port) + " connect_timeout=" + std::to_string(timeout)).c_str()), PQfinish};
}

// The first value, or the error.
std::string ask(PGconn* connection, const std::string& query) {
  const std::unique_ptr<PGresult, void (*)(PGresult*)> result(PQexec(connection, query.c_str()), PQclear);
  return PQresultStatus(result.get()) == PGRES_TUPLES_OK ? PQgetvalue(result.get(), 0, 0) : PQerrorMessage(connection);
}

template <typename Call>
std::string failure_of(Call call) try {
  call();
  return "";
} catch (const std::exception& error) {
  return error.what();
}

std::string first_value(const pg::Rows& rows) {
  return PQresultStatus(rows.get()) == PGRES_TUPLES_OK ? PQgetvalue(rows.get(), 0, 0)
                                                       : PQresultErrorMessage(rows.get());
}

void expect_recipe_to_work(const std::string& port) {
  const std::string settings = postgres_at(port) + " options='-c client_connection_check_interval=50'";
  const pg::Connection db = pg::connect(settings.c_str(), {});
  const auto value_of = [&](const char* sql, const std::vector<const char*>& values = {}) {
    return first_value(pg::query(db, sql, values, {}));
  };
  const std::string large = "'; --" + std::string(8'000'000, 'x');  // More than the socket takes at once.
  EXPECT_TRUE(value_of("select $1::text", {large.c_str()}) == large);
  EXPECT_THAT(value_of("select 1 / 0"), HasSubstr("division by zero"));
  value_of("create table once (n int unique deferrable initially deferred)");
  EXPECT_THAT(value_of("insert into once values (1), (1) returning n"), HasSubstr("duplicate key"));

  constexpr const char* kSleepers = "from pg_stat_activity where wait_event = 'PgSleep'";
  const auto await_sleepers = [&](int count) {
    const std::string sql = std::string("select count(*) ") + kSleepers;
    EXPECT_TRUE(eventually([&] { return value_of(sql.c_str()) == std::to_string(count); }));
  };
  const auto sleep_until_failure = [&](const Context& context) {
    return failure_of([&] { pg::query(pg::connect(settings.c_str(), context), "select pg_sleep(600)", {}, context); });
  };
  const Context context = Context().with_cancel();
  WaitGroup group;
  for (int i = 0; i < 10; ++i) group.go([&] { EXPECT_EQ(sleep_until_failure(context), "context canceled"); });
  await_sleepers(10);
  await_status("IO wait", 10);  // Parked, and so on no thread.
  context.cancel();
  await_sleepers(0);

  group.go([&] { EXPECT_THAT(sleep_until_failure({}), HasSubstr("server closed the connection")); });
  await_sleepers(1);
  value_of((std::string("select pg_terminate_backend(pid) ") + kSleepers).c_str());
}

using LibpqRecipe = LeavesNothing;

TEST_F(LibpqRecipe, AServerThatStallsResetsOrSendsGarbageGivesAnError) {
  const auto failure_after = [](auto misbehave) {
    const net::Listener listener = *net::listen("127.0.0.1:0");
    const Context context = Context().with_cancel();
    std::string failure;
    WaitGroup group;
    group.go([&] { failure = failure_of([&] { pg::connect(postgres_at(port_of(listener)).c_str(), context); }); });
    const net::Conn peer = *listener.accept();
    EXPECT_TRUE(peer.wait(net::Io::read));
    misbehave(peer, context);
    group.wait();
    return failure;
  };
  EXPECT_EQ(failure_after([](const net::Conn&, const Context& context) { context.cancel(); }), "context canceled");
  EXPECT_THAT(failure_after([](const net::Conn& peer, const Context&) { reset(peer); }), HasSubstr("server closed"));
  EXPECT_THAT(failure_after([](const net::Conn& peer, const Context&) { EXPECT_TRUE(peer.write("garbage")); }),
              HasSubstr("expected authentication request"));
}

// One test for the blocking calls and the manual's recipe, since a server takes seconds to make.
TEST(Databases, LibpqGivesRightAnswersAndKeepsItsTimeouts) {
  const std::string bin = find_program("/usr/lib/postgresql/*/bin");
  if (bin.empty() || access((bin + "/postgres").c_str(), X_OK) != 0) GTEST_SKIP() << "PostgreSQL is not installed";
  const TemporaryDirectory directory;
  ASSERT_EQ(Program(directory, {bin + "/initdb", "-D", "data", "-U", "tern", "-A", "trust", "--no-sync"}).wait(), 0);
  const std::string port = port_of(*net::listen("127.0.0.1:0"));
  const Program server(directory, {bin + "/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c",
                                   "log_min_messages=panic"});
  ASSERT_TRUE(eventually([&] { return PQstatus(connect_to_postgres(port).get()) == CONNECTION_OK; }));

  run([&] { expect_recipe_to_work(port); });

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
  const TemporaryDirectory directory;
  const std::string program = link_redis_server(directory.path());
  if (!std::filesystem::exists(program)) GTEST_SKIP() << "Redis is not installed";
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
