#include "tern/agent/secrets.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "tern/agent/error.h"
#include "tern/agent/socket.h"
#include "tern/agent/text.h"

namespace tern::agent {
namespace {

constexpr size_t kLongestToken = 1024;
constexpr size_t kLargestFile = size_t{1} << 20;

// Messages leave the variable's value out: people put the secret itself where its path belongs.
std::string read_file_named_by(const std::string& variable) {
  const std::string action = "cannot read the file that " + variable + " names";
  const std::string mend = "set it to the path of a readable file";
  const Fd fd(open(environment(variable.c_str()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) throw Error::from_errno(errno, action, mend);
  std::string contents;
  std::array<char, 4096> buffer{};
  while (contents.size() <= kLargestFile) {
    const ssize_t size = read(fd.get(), buffer.data(), buffer.size());
    if (size < 0) throw Error::from_errno(errno, action, mend);
    if (size == 0) return contents;
    contents.append(buffer.data(), size);
  }
  throw Error(action + ": it is larger than 1 MiB");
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

std::string token_from_environment() {
  std::string token = environment("TERN_TOKEN");
  if (!environment("TERN_TOKEN_FILE").empty()) {
    if (!token.empty()) throw Error("both TERN_TOKEN and TERN_TOKEN_FILE are set; unset one");
    token = trim(read_file_named_by("TERN_TOKEN_FILE"));
    if (token.empty()) throw Error("the file that TERN_TOKEN_FILE names is empty; fill it by `openssl rand -hex 16`");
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
  if (token.empty()) return false;
  volatile size_t difference = offered.size() ^ token.size();  // Volatile, so that the loop cannot end early.
  for (size_t i = 0; i < offered.size(); ++i) {
    difference = difference | static_cast<unsigned char>(offered[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return {};
  return trim(authorization.substr(kScheme.size()));
}

}  // namespace tern::agent
