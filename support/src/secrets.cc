#include "tern/support/secrets.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "tern/support/error.h"
#include "tern/support/file.h"
#include "tern/support/text.h"

namespace tern::support {
namespace {

constexpr size_t kLongestToken = 1024;
constexpr size_t kLargestFile = size_t{1} << 20;

// Messages leave the variable's value out: people put the secret itself where its path belongs.
std::string read_file_named_by(const std::string& variable) {
  const std::string action = "cannot read the file that " + variable + " names";
  const Fd file(open(environment(variable.c_str()).c_str(), O_RDONLY | O_CLOEXEC));
  const auto contents = read_up_to(file, kLargestFile + 1);
  if (!contents) throw Error::from_errno(errno, action, "set it to the path of a readable file");
  if (contents->size() > kLargestFile) throw Error(action + ": it is larger than 1 MiB");
  return *contents;
}

std::string read_pem(const std::string& variable, const std::string& label) {
  if (environment(variable.c_str()).empty()) return "";
  std::string pem = read_file_named_by(variable);
  if (pem.find(label + "-----") == std::string::npos) {
    throw Error("the file that " + variable + " names holds no " + lower_case(label) + " in PEM format");
  }
  // OpenSSL would ask for the passphrase on the host's terminal.
  if (pem.find("ENCRYPTED PRIVATE KEY-----") != std::string::npos || pem.find("4,ENCRYPTED") != std::string::npos) {
    throw Error("the key that " + variable + " names has a passphrase; remove it with `openssl pkey`");
  }
  return pem;
}

}  // namespace

std::string token_from_environment(const std::string& variable) {
  const std::string file = variable + "_FILE";
  std::string token = environment(variable.c_str());
  if (!environment(file.c_str()).empty()) {
    if (!token.empty()) throw Error("both " + variable + " and " + file + " are set; unset one");
    token = trim(read_file_named_by(file));
    if (token.empty()) throw Error("the file that " + file + " names is empty; fill it by `openssl rand -hex 16`");
  }
  if (token.size() > kLongestToken || !std::ranges::all_of(token, [](char c) { return c >= ' ' && c <= '~'; })) {
    throw Error("the token must be one line of at most " + std::to_string(kLongestToken) +
                " printable ASCII characters; make one with `openssl rand -hex 16`");
  }
  return token;
}

TlsFiles TlsFiles::from_environment() {
  TlsFiles files{.certificate = read_pem("TERN_TLS_CERT", "CERTIFICATE"),
                 .key = read_pem("TERN_TLS_KEY", "PRIVATE KEY"),
                 .authority = read_pem("TERN_TLS_CA", "CERTIFICATE")};
  if (files.certificate.empty() != files.key.empty()) {
    throw Error("only one of TERN_TLS_CERT and TERN_TLS_KEY is set; set both");
  }
  return files;
}

bool token_matches(std::string_view offered, std::string_view token) {
  return !token.empty() && offered.size() == token.size() &&
         CRYPTO_memcmp(offered.data(), token.data(), token.size()) == 0;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return {};
  return trim(authorization.substr(kScheme.size()));
}

std::string digest(std::string_view text) {
  std::string sum(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(sum.data()));
  return sum;
}

std::string random_id() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    throw Error::from_errno(errno, "cannot get random bytes", "allow the getrandom system call");
  }
  return absl::BytesToHexString(bytes);
}

}  // namespace tern::support
