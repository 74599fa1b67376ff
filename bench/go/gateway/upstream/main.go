// The catalog and the inventory behind both gateways. They share the cores with what is measured, so they do little.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"path"
	"runtime/debug"
	"time"

	"../inventory"
	"google.golang.org/grpc"
)

var (
	address = flag.String("listen", "127.0.0.1:0", "HOST:PORT of the catalog. The inventory takes any port on loopback")
	delay   = flag.Int("delay", 200, "milliseconds before each reply")
)

func pause() { time.Sleep(time.Duration(*delay) * time.Millisecond) }

// Half the cost of http.Serve, which also watches each connection while its handler runs.
func serveCatalog(conn net.Conn) {
	defer conn.Close()
	reader := bufio.NewReader(conn)
	for {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		pause()
		id := path.Base(request.URL.Path)
		body := fmt.Sprintf(`{"name":"Product %s","price":%d}`, id, 100*len(id))
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	}
}

func getStock(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var request inventory.StockRequest
	if err := decode(&request); err != nil {
		return nil, err
	}
	pause()
	return &inventory.Stock{Count: int64(len(request.Product))}, nil
}

func listen(address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func main() {
	flag.Parse()
	debug.SetGCPercent(1000)
	catalog, stock := listen(*address), listen("127.0.0.1:0")
	fmt.Printf("listening on %s\ninventory on %s\n", catalog.Addr(), stock.Addr())

	server := grpc.NewServer(grpc.NumStreamWorkers(4096)) // Their stacks need not grow anew for each call.
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "shop.Inventory",
		Methods:     []grpc.MethodDesc{{MethodName: "GetStock", Handler: getStock}},
	}, nil)
	go func() { log.Fatal(server.Serve(stock)) }()
	for {
		conn, err := catalog.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go serveCatalog(conn)
	}
}
