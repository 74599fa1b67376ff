// Bounds the descriptors that TCP connections take before they have shown a token.
//
// Those are strangers, and only so many are let in at a time. The rest wait in the kernel's backlog, where they cost no
// descriptor. A stranger that has had its moment makes way for the next, so silent ones cannot keep a client out.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>

#include "tern/base/nanos.h"

namespace tern::support {

// It owns no connection: gRPC or libevent closes each when it likes. Any thread may call any method.
class Doorman {
 public:
  // Long enough for a TLS handshake and a request from another continent.
  static constexpr base::Nanos kGrace = 750 * base::kMillisecond;

  // A sixteenth of the process's limit on descriptors, from 4 to 256.
  static size_t most_strangers();
  // HOST:PORT of the other end. Empty if it has gone.
  static std::string peer_of(int connection);

  // Whether to accept another connection now.
  bool has_room();
  // Takes note of one that was just accepted. If there are too many, it hangs up on the oldest.
  void admit(int connection);
  // The connection from `peer` has shown a token. Also takes gRPC's spelling, without the scheme.
  void trust(std::string_view peer);

 private:
  struct Stranger {
    int fd;
    dev_t device;  // With the inode, it tells whether `fd` has been closed and used again.
    ino_t inode;
    std::string peer;
    base::Nanos admitted;

    bool is_at(int descriptor) const;
    void hang_up() const;
  };

  bool is_full();

  std::mutex mutex_;
  std::deque<Stranger> strangers_;
};

}  // namespace tern::support
