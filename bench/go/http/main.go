// The twin of examples/http, with the route that the load test asks for.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
)

func main() {
	address := flag.String("listen", "127.0.0.1:0", "HOST:PORT")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/" {
			http.NotFound(reply, request)
			return
		}
		reply.Header().Set("Content-Type", "text/plain; charset=utf-8")
		io.WriteString(reply, "Hello, world!\n")
	})))
}
