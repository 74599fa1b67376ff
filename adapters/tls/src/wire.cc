#include "wire.h"

#include <openssl/bio.h>

#include "tern/sched/internal/raw_conn.h"
#include "tern/tls.h"

namespace tern::tls {

using sched::RawConn;

BIO* Wire::new_bio() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "tern::net::Conn");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, [](BIO* bio, char* data, size_t size, size_t* done) {
      BIO_clear_retry_flags(bio);
      *done = static_cast<Wire*>(BIO_get_data(bio))->receive({data, size});
      if (*done == 0) BIO_set_retry_read(bio);
      return *done != 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* data, size_t size, size_t* done) {
      static_cast<Wire*>(BIO_get_data(bio))->send({data, size});
      *done = size;
      return 1;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* const bio = BIO_new(method);
  if (bio == nullptr) return nullptr;
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  return bio;
}

size_t Wire::receive(std::span<char> buffer) {
  if (input_error_ || has_given_input_) return 0;
  const RawConn::Transfer got = RawConn::receive(conn_, buffer);
  if (got.size == 0 && !got.would_block) input_error_ = got.error ? got.error : Error::truncated;
  has_given_input_ = got.size != 0;
  return got.size;
}

void Wire::send(std::string_view bytes) {
  if (backlog_.empty()) bytes.remove_prefix(send_some(bytes));
  backlog_ += bytes;
}

size_t Wire::send_some(std::string_view bytes) {
  size_t sent = 0;
  while (!output_error_ && sent < bytes.size()) {
    const RawConn::Transfer put = RawConn::send(conn_, bytes.substr(sent));
    if (put.would_block) return sent;
    output_error_ = put.error;
    sent += put.size;
  }
  return bytes.size();
}

bool Wire::flush() {
  if (backlog_.empty()) return true;
  backlog_.erase(0, send_some(backlog_));
  if (backlog_.empty()) backlog_.shrink_to_fit();
  return backlog_.empty();
}

}  // namespace tern::tls
