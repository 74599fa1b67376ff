#include "net/socket.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "core/caller.h"

namespace tern::sched {

void offer_yield() {
  const Worker* worker = current_worker();
  if (worker != nullptr && worker->yield_wanted.load(std::memory_order_relaxed)) yield();
}

Result<OwnedDescriptor> adopt(int fd, bool is_tcp) {
  if (fd < 0) return last_error();
  const Result<Descriptor*> descriptor = Descriptor::open(fd);
  if (!descriptor) return descriptor.error();
  (*descriptor)->is_tcp = is_tcp;
  return OwnedDescriptor(*descriptor);
}

void set_option(int fd, int level, int name, int value) { setsockopt(fd, level, name, &value, sizeof value); }

std::error_code bind_to(int fd, const Address& address) {
  if (address.family() == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return bind(fd, address.raw(), address.length) == 0 ? std::error_code() : last_error();
}

std::string name_of(Descriptor* descriptor, int (*query)(int, sockaddr*, socklen_t*)) {
  const Descriptor::Use use(descriptor);
  Address address;
  return use && query(descriptor->fd(), address.raw(), &address.length) == 0 ? address.text() : std::string();
}

}  // namespace tern::sched

namespace tern::net {
namespace {

using sched::Descriptor;

void set_deadline_of(Descriptor* descriptor, Io io, std::optional<Time> deadline) {
  const Descriptor::Use use(descriptor);
  if (use) descriptor->set_deadline(io, deadline ? deadline->time_since_epoch().count() : base::kForever);
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  Socket taken(std::move(other));
  std::swap(descriptor_, taken.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ != nullptr) descriptor_->destroy();
}

void Socket::close() const {
  if (descriptor_ != nullptr) descriptor_->close();
}

int Socket::fd() const {
  const Descriptor::Use use(descriptor_);
  return use ? descriptor_->fd() : -1;
}

void Socket::set_deadline(std::optional<Time> deadline) const {
  set_read_deadline(deadline);
  set_write_deadline(deadline);
}
void Socket::set_read_deadline(std::optional<Time> deadline) const { set_deadline_of(descriptor_, Io::read, deadline); }
void Socket::set_write_deadline(std::optional<Time> deadline) const {
  set_deadline_of(descriptor_, Io::write, deadline);
}

std::string Socket::local_address() const { return sched::name_of(descriptor_, getsockname); }

}  // namespace tern::net
