// Whom a handshake accepts, and how it fails.
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <random>

#include "adapters/tls/support.h"

namespace tern::test {
namespace {

using testing::HasSubstr;
using TlsHandshake = TlsFixture;

std::error_code refused(int reason) { return {reason, tls::certificate_category()}; }

TEST_F(TlsHandshake, AcceptsEachNameInTheCertificateAndSendsOnlyDnsNamesBySni) {
  const std::pair<const char*, const char*> cases[] = {{"localhost", "localhost"},
                                                       {"LocalHost.", "LocalHost"},
                                                       {"api.tern.test", "api.tern.test"},
                                                       {"127.0.0.1", ""},
                                                       {"::1", ""},
                                                       {"[::1%lo]", ""}};
  on_both([&] {
    for (const auto& [name, sni] : cases) {
      const Ends ends = connect(name);
      ASSERT_TRUE(ends.client && ends.server) << name << ": " << ends.client.error().message();
      EXPECT_EQ(ends.server->server_name(), sni);
    }
  });
}

TEST_F(TlsHandshake, RefusesAnyOtherName) {
  for (const char* name : {"other", "tern.test", "a.b.tern.test", "partial.other.test"}) {
    const Ends ends = connect(name);
    EXPECT_EQ(ends.client.error(), refused(X509_V_ERR_HOSTNAME_MISMATCH)) << name;
    EXPECT_THAT(ends.server.error().message(), HasSubstr("bad certificate"));
  }
  EXPECT_EQ(connect("127.0.0.2").client.error(), refused(X509_V_ERR_IP_ADDRESS_MISMATCH));
  EXPECT_EQ(connect("other").client.error().message(), "tls: the peer's certificate was refused: hostname mismatch");
  const Identity only_common_name({.common_name = "localhost"}, &pki.authority);
  EXPECT_EQ(Ends(pki.client, only_common_name.as_server()).client.error(), refused(X509_V_ERR_HOSTNAME_MISMATCH));
}

TEST_F(TlsHandshake, RefusesTextThatIsNoName) {
  using std::string_literals::operator""s;
  for (const std::string& name : {""s, "."s, ".tern.test"s, "*.tern.test"s, "localhost:443"s, "localhost\0x"s,
                                  "127.0.0.1\0x"s, "127.0.0.1 x"s, std::string(300, 'a')}) {
    EXPECT_EQ(connect(name).client.error(), tls::Error::bad_name) << name;
  }
  EXPECT_EQ(Ends(nullptr, pki.server).client.error(), tls::Error::no_config);
  EXPECT_EQ(tls::server(net::Conn(), pki.server).error(), Error::closed);
}

TEST_F(TlsHandshake, RefusesABadChainUnlessToldNotToVerify) {
  const Identity stranger({.common_name = "stranger", .names = "CA"});
  const std::pair<tls::Config, int> cases[] = {
      {Identity({.names = "DNS:localhost"}).as_server(), X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT},
      {Identity({.names = "DNS:localhost"}, &stranger).as_server(), X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY},
      {Identity({.names = "DNS:localhost", .seconds_left = -60}, &pki.authority).as_server(),
       X509_V_ERR_CERT_HAS_EXPIRED},
  };
  const tls::Config careless =
      *tls::client_config({.roots_file = pki.authority.certificate_file(), .insecure_skip_verify = true});
  for (const auto& [server, reason] : cases) {
    const Ends ends(pki.client, server);
    EXPECT_EQ(ends.client.error(), refused(reason));
    EXPECT_EQ(ends.server.error().category(), tls::protocol_category());
    EXPECT_TRUE(Ends(careless, server, "other").client);
  }
}

TEST_F(TlsHandshake, VerifiesWithAContextThatNobodyConfigured) {
  const tls::Config plain(SSL_CTX_new(TLS_method()));
  EXPECT_EQ(Ends(plain, pki.server).client.error(), refused(X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY));
  ASSERT_EQ(SSL_CTX_load_verify_file(plain, pki.authority.certificate_file().c_str()), 1);
  EXPECT_TRUE(Ends(plain, pki.server).client);
  EXPECT_EQ(Ends(plain, pki.server, "other").client.error(), refused(X509_V_ERR_HOSTNAME_MISMATCH));
}

TEST_F(TlsHandshake, TrustsTheSystemsRootsByDefault) {
  EXPECT_EQ(Ends(*tls::client_config(), pki.server).client.error().category(), tls::certificate_category());
  setenv("SSL_CERT_FILE", pki.authority.certificate_file().c_str(), 1);
  const tls::Config config = *tls::client_config();
  unsetenv("SSL_CERT_FILE");
  EXPECT_TRUE(Ends(config, pki.server).client);
}

TEST_F(TlsHandshake, RefusesAServerWithoutACertificateEvenIfTheCiphersAllowOne) {
  const tls::Config anonymous(SSL_CTX_new(TLS_method()));
  SSL_CTX_set_max_proto_version(anonymous, TLS1_2_VERSION);
  ASSERT_EQ(SSL_CTX_set_cipher_list(anonymous, "AECDH:@SECLEVEL=0"), 1);
  EXPECT_EQ(Ends(anonymous, anonymous).client.error(), tls::Error::anonymous_server);
}

TEST_F(TlsHandshake, AServerCanRequireClientCertificates) {
  const std::string roots = pki.authority.certificate_file();
  const tls::Config server = pki.identity.as_server({.client_roots_file = roots});
  const auto as_client = [&](const Identity& identity) {
    return *tls::client_config(
        {.roots_file = roots, .certificate_file = identity.certificate_file(), .key_file = identity.key_file()});
  };
  const Ends known(as_client(pki.identity), server);
  EXPECT_NE(SSL_get0_peer_certificate(known.server->native_handle()), nullptr);
  EXPECT_EQ(Ends(as_client(Identity({})), server).server.error(), refused(X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT));
  // In TLS 1.3 a client has finished before the server judges it.
  const Ends nameless(pki.client, server);
  EXPECT_THAT(nameless.server.error().message(), HasSubstr("did not return a certificate"));
  EXPECT_THAT(read_once(*nameless.client).error().message(), HasSubstr("certificate required"));
}

TEST_F(TlsHandshake, AgreesOnTheServersBestProtocol) {
  const tls::Config server = pki.identity.as_server({.alpn = {"h2", "http/1.1"}});
  const auto offer = [&](std::vector<std::string> alpn) {
    return Ends(*tls::client_config({.roots_file = pki.authority.certificate_file(), .alpn = std::move(alpn)}), server);
  };
  EXPECT_EQ(offer({"http/1.1", "h2"}).client->alpn(), "h2");
  EXPECT_EQ(offer({"other", "http/1.1"}).server->alpn(), "http/1.1");
  EXPECT_EQ(offer({}).server->alpn(), "");
  EXPECT_THAT(offer({"other"}).client.error().message(), HasSubstr("no application protocol"));
  EXPECT_EQ(tls::client_config({.alpn = {""}}).error(), tls::Error::bad_alpn);
  EXPECT_EQ(tls::client_config({.alpn = {std::string(256, 'x')}}).error(), tls::Error::bad_alpn);
}

TEST_F(TlsHandshake, AConfigSaysWhichFileIsWrongAndWhy) {
  const std::string certificate = pki.identity.certificate_file();
  const std::string key = pki.identity.key_file();
  const auto fault = [](const std::string& certificate_file, const std::string& key_file) {
    return tls::server_config({.certificate_file = certificate_file, .key_file = key_file}).error();
  };
  EXPECT_EQ(fault(certificate + "x", key).message(), "tls: cannot load the certificate: No such file or directory");
  EXPECT_EQ(fault(certificate, key + "x").message(), "tls: cannot load the key: No such file or directory");
  EXPECT_EQ(fault(certificate, key + "x"), std::errc::no_such_file_or_directory);
  EXPECT_EQ(fault(key, key).message(), "tls: cannot load the certificate: no start line");
  EXPECT_EQ(fault(certificate, pki.authority.key_file()).message(), "tls: cannot load the key: key values mismatch");
  EXPECT_THAT(fault(certificate, pki.identity.encrypted_key_file()).message(), HasSubstr("cannot load the key"));
  EXPECT_EQ(fault(certificate, ""), tls::Error::incomplete_identity);
  EXPECT_EQ(tls::client_config({.key_file = key}).error(), tls::Error::incomplete_identity);
  EXPECT_THAT(tls::client_config({.roots_file = key}).error().message(), HasSubstr("roots: no certificate"));
}

TEST_F(TlsHandshake, DialVerifiesTheHostOfTheAddress) {
  const net::Listener listener = *net::listen("127.0.0.1:0");
  const tls::Config by_name = Identity({.names = "DNS:localhost"}, &pki.authority).as_server();
  WaitGroup group;
  group.go([&] {
    EXPECT_EQ(tls::server(*listener.accept(), by_name)->server_name(), "localhost");
    EXPECT_FALSE(tls::server(*listener.accept(), by_name));
  });
  EXPECT_TRUE(tls::dial("localhost" + port_in(listener.address()), pki.client));
  EXPECT_EQ(tls::dial(listener.address(), pki.client).error(), refused(X509_V_ERR_IP_ADDRESS_MISMATCH));
}

// Each of these has a plain connection as the peer, of a client and then of a server.
class TlsBadPeer : public TlsFixture {
 protected:
  template <typename Misbehave>
  std::array<std::error_code, 2> errors_after(Misbehave misbehave) {
    std::array<std::error_code, 2> errors;
    for (const bool is_client : {true, false}) {
      Pair pair;
      const Context context = Context().with_cancel();
      WaitGroup group;
      group.go([&] {
        errors[is_client ? 0 : 1] = (is_client ? tls::client(std::move(pair.client), pki.client, "localhost", context)
                                               : tls::server(std::move(pair.client), pki.server, context))
                                        .error();
      });
      await_status("IO wait");
      misbehave(pair.server, context);
    }
    return errors;
  }
};

TEST_F(TlsBadPeer, OneThatStallsIsEndedByTheContextOrTheDeadline) {
  EXPECT_THAT(errors_after([](const net::Conn&, const Context& context) { context.cancel(); }),
              testing::Each(make_error_code(Error::canceled)));
  Pair pair;
  pair.client.set_deadline(Clock::now() + 5ms);
  EXPECT_EQ(tls::server(std::move(pair.client), pki.server).error(), Error::deadline_exceeded);
  EXPECT_EQ(read_all(pair.server), "");
}

TEST_F(TlsBadPeer, OneThatResetsOrClosesIsNamed) {
  EXPECT_THAT(errors_after([](const net::Conn& peer, const Context&) { reset(peer); }),
              testing::Each(std::error_code(ECONNRESET, std::system_category())));
  EXPECT_THAT(errors_after([](const net::Conn& peer, const Context&) { EXPECT_TRUE(peer.close_write()); }),
              testing::Each(make_error_code(tls::Error::closed_in_handshake)));
}

TEST_F(TlsBadPeer, GarbageGivesAnError) {
  const auto errors =
      errors_after([](const net::Conn& peer, const Context&) { EXPECT_TRUE(peer.write("GET / HTTP/1.1\r\n\r\n")); });
  EXPECT_EQ(errors[0].message(), "tls: http request");
  EXPECT_EQ(errors[1].message(), "tls: http request");
  std::minstd_rand random(1);
  for (int round = 0; round < 20; ++round) {
    std::string garbage(1 + random() % 200, 0);
    std::ranges::generate(garbage, std::ref(random));
    const std::string record = std::string("\x16\x03\x03\x00", 4) + static_cast<char>(garbage.size()) + garbage;
    for (const std::error_code error : errors_after([&](const net::Conn& peer, const Context&) {
           EXPECT_TRUE(peer.write(record));
           static_cast<void>(peer.close_write());
         })) {
      EXPECT_TRUE(error.category() == tls::protocol_category() || error == tls::Error::closed_in_handshake);
    }
  }
}

TEST_F(TlsHandshake, ErrorsDoNotCrossBetweenGoroutinesOnAThread) {
  const Procs procs(2);
  // It waits inside OpenSSL.
  const auto dawdle = [](SSL*, int*, void*) {
    sleep(100us);
    return SSL_CLIENT_HELLO_SUCCESS;
  };
  SSL_CTX_set_client_hello_cb(pki.server, dawdle, nullptr);
  const auto litter = [] {
    const base::RacesIgnored races;
    ERR_raise(ERR_LIB_USER, 1);
  };
  WaitGroup group;
  for (int i = 0; i < 40; ++i) {
    group.go([&, i] {
      litter();
      const Ends ends = connect(i % 2 == 0 ? "localhost" : "other");
      ASSERT_EQ(ends.client.error(), i % 2 == 0 ? std::error_code() : refused(X509_V_ERR_HOSTNAME_MISMATCH));
      if (!ends.client) return;
      litter();
      EXPECT_EQ(read_once(*ends.client, Context().with_timeout(2ms)).error(), Error::deadline_exceeded);
    });
  }
}

}  // namespace
}  // namespace tern::test
