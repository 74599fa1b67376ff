// Needs both tern::curl and libcurl from the link. Without a URL, the transfer connects to nothing.
#include <tern/curl.h>

#include <cstdio>

int main() {
  CURL* const easy = curl_easy_init();
  std::puts(tern::curl::perform(easy).error() == tern::curl::error(CURLE_URL_MALFORMAT) ? "curl" : "wrong");
  curl_easy_cleanup(easy);
}
