// The twin of examples/gateway, for upstreams without TLS. Debian's gRPC builds only without modules, which would
// otherwise bring back the behaviour of Go 1.20.
//
//go:debug default=go1.26
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"./inventory"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const maxCatalogReply = 64 << 10

var errNoSuchProduct = errors.New("no such product")

type requestID struct{}

func idOf(ctx context.Context) string { return ctx.Value(requestID{}).(string) }

type listing struct {
	Name  string `json:"name"`
	Price int64  `json:"price"`
}

type page struct {
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Price  int64    `json:"price"`
	Recent []string `json:"recent"`
	Stock  int64    `json:"stock"`
}

type gateway struct {
	catalog   string
	client    *http.Client
	inventory *grpc.ClientConn
	deadline  time.Duration
	sessions  sessions
}

func (g *gateway) listing(ctx context.Context, product string, result *listing) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.catalog+"/products/"+product, nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Request-Id", idOf(ctx))
	response, err := g.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxCatalogReply))
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusNotFound:
		return errNoSuchProduct
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("catalog: status %d", response.StatusCode)
	}
	return json.Unmarshal(body, result)
}

func (g *gateway) stock(ctx context.Context, product string, result *inventory.Stock) error {
	ctx = metadata.AppendToOutgoingContext(ctx, "x-request-id", idOf(ctx))
	return g.inventory.Invoke(ctx, inventory.GetStock, &inventory.StockRequest{Product: product}, result)
}

func isProductID(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-"
	return text != "" && len(text) <= 64 && strings.Trim(text, allowed) == ""
}

func failure(code int) (int, any) { return code, map[string]string{"error": http.StatusText(code)} }

func (g *gateway) route(header http.Header, request *http.Request) (int, any) {
	product, found := strings.CutPrefix(request.URL.Path, "/products/")
	if !found || !isProductID(product) {
		return failure(http.StatusNotFound)
	}
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		return failure(http.StatusMethodNotAllowed)
	}

	ctx, cancel := context.WithTimeout(request.Context(), g.deadline)
	defer cancel()
	var listing listing
	var stock inventory.Stock
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return g.listing(ctx, product, &listing) })
	group.Go(func() error { return g.stock(ctx, product, &stock) })
	if err := group.Wait(); errors.Is(err, errNoSuchProduct) {
		return failure(http.StatusNotFound)
	} else if err != nil {
		log.Printf("%s %v", idOf(ctx), err)
		if errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded {
			return failure(http.StatusGatewayTimeout)
		}
		return failure(http.StatusBadGateway)
	}

	claimed := ""
	if cookie, err := request.Cookie("session"); err == nil {
		claimed = cookie.Value
	}
	session := g.sessions.open(claimed)
	if session.id != claimed {
		header.Set("Set-Cookie", "session="+session.id+"; Path=/; HttpOnly; Secure; SameSite=Lax")
	}
	return http.StatusOK, page{product, listing.Name, listing.Price, session.visit(product), stock.Count}
}

func (g *gateway) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	start, id := time.Now(), randomHex(8)
	code, value := g.route(reply.Header(), request.WithContext(context.WithValue(request.Context(), requestID{}, id)))
	reply.Header().Set("Content-Type", "application/json")
	reply.Header().Set("Cache-Control", "no-store")
	reply.Header().Set("X-Request-Id", id)
	reply.WriteHeader(code)
	json.NewEncoder(reply).Encode(value)
	log.Printf("%s %s %q %d %d ms", id, request.Method, request.RequestURI, code, time.Since(start).Milliseconds())
}

func main() {
	address := flag.String("listen", "127.0.0.1:0", "HOST:PORT")
	certificate := flag.String("cert", "", "FILE")
	key := flag.String("key", "", "FILE")
	catalog := flag.String("catalog", "", "http://HOST:PORT")
	stock := flag.String("inventory", "", "http://HOST:PORT")
	deadline := flag.Int("deadline", 2000, "milliseconds for the upstreams")
	timeout := flag.Int("timeout", 10000, "milliseconds for a client")
	flag.Parse()

	conn, err := grpc.Dial(strings.TrimPrefix(*stock, "http://"), grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	// By default all but two connections would be closed after each use.
	transport := &http.Transport{MaxIdleConnsPerHost: 10_000, IdleConnTimeout: 30 * time.Second, DisableCompression: true}
	patience := time.Duration(*timeout) * time.Millisecond
	server := &http.Server{
		Handler: &gateway{
			catalog:   *catalog,
			client:    &http.Client{Transport: transport},
			inventory: conn,
			deadline:  time.Duration(*deadline) * time.Millisecond,
		},
		ReadTimeout:    patience,
		WriteTimeout:   patience + time.Duration(*deadline)*time.Millisecond,
		MaxHeaderBytes: 8 << 10,
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())

	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	go func() {
		if err := server.ServeTLS(listener, *certificate, *key); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-signalled.Done()
	stop()
	grace, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	server.Shutdown(grace)
}
