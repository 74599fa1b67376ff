// libcurl transfers that block only the goroutine. Link tern::curl. Every call works from a plain thread too.
//
// Set a handle up as for curl_easy_perform. Connections outlive it, and serve any later handle that goes to the same
// host with the same settings. Both calls turn CURLOPT_NOSIGNAL and CURLOPT_QUICK_EXIT on.
//
//  - Since connections outlive the handle, a CURLOPT_CLOSESOCKETFUNCTION may be called after that is gone, and
//    CURLOPT_CONNECT_ONLY is of no use.
//  - curl's own timeouts and CURLOPT_ERRORBUFFER work as usual. A cancellation waits for a callback that is running,
//    and before libcurl 7.87, for a name lookup. Each multi handle caches a lookup's answer for a minute.
//  - While 200 or more transfers wait, replies are picked up in batches, which delays one by at most about 1 ms.
//  - libcurl makes no promise about exceptions in callbacks. If it will not let go of the transfer after one, the
//    connection is shut down, and its memory and descriptors are lost.
#pragma once

#include <curl/curl.h>

#include <cstddef>
#include <string>
#include <system_error>

#include "tern/sched/context.h"
#include "tern/sched/result.h"

namespace tern::curl {

// One of curl's errors, to compare with: result.error() == curl::error(CURLE_COULDNT_CONNECT).
// CURLE_OPERATION_TIMEDOUT is also equal to std::errc::timed_out.
std::error_code error(CURLcode code);

// curl_easy_perform, but it returns the context's err() as soon as that is cancelled.
//
// The handle's callbacks run on the caller's goroutine. They may wait, which holds up no other transfer, and what they
// throw comes out of this call. For that each transfer in flight has a multi handle to itself, so with thousands in
// flight prefer fetch(), which takes less than half the memory and a third of the descriptors.
Result<void> perform(CURL* easy, const Context& context = {});

struct Response {
  long status = 0;  // CURLINFO_RESPONSE_CODE. The headers are in curl_easy_header().
  std::string body;
};

inline constexpr size_t kDefaultMaxBody = size_t{64} << 20;

// Like perform(), but collects the body. One of more than `max_body` bytes is CURLE_FILESIZE_EXCEEDED. It chooses the
// handle's write callback and buffer sizes, and leaves them at curl's defaults.
//
// Fetches share multi handles, and so HTTP/2 connections. Any other callback of the handle may therefore run on the
// goroutine of another fetch. If it waits, it holds up a few dozen of them, and if it throws, those fail with
// CURLE_ABORTED_BY_CALLBACK.
Result<Response> fetch(CURL* easy, const Context& context = {}, size_t max_body = kDefaultMaxBody);

// Closes the connections of every multi handle that has no transfer. That also happens after 30 s. Until then
// their timer keeps a deadlock from being reported.
void close_idle_connections();

}  // namespace tern::curl
