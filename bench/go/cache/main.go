// The twin of examples/cache, with the commands that the load test sends: GET and SET.
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"hash/maphash"
	"io"
	"log"
	"net"
	"slices"
	"strconv"
	"sync"
)

const maxLength = 1 << 20

type shard struct {
	sync.Mutex
	values map[string][]byte
}

var (
	shards [64]shard
	seed   = maphash.MakeSeed()
)

func shardOf(key []byte) *shard { return &shards[maphash.Bytes(seed, key)%uint64(len(shards))] }

func get(key []byte) ([]byte, bool) {
	s := shardOf(key)
	s.Lock()
	defer s.Unlock()
	value, found := s.values[string(key)]
	return value, found
}

func set(key, value []byte) {
	value = bytes.Clone(value)
	s := shardOf(key)
	s.Lock()
	defer s.Unlock()
	s.values[string(key)] = value
}

// A session reuses its buffers, so that a request allocates only what the cache keeps.
type session struct {
	in    *bufio.Reader
	out   *bufio.Writer
	words [3][]byte
}

func (s *session) readLength(kind byte, limit int) (int, error) {
	line, err := s.in.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	length, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	if err != nil || line[0] != kind || length < 0 || length > limit {
		return 0, errors.New("malformed request")
	}
	return length, nil
}

func (s *session) readRequest() ([][]byte, error) {
	count, err := s.readLength('*', len(s.words))
	if err != nil {
		return nil, err
	}
	for i := range count {
		length, err := s.readLength('$', maxLength)
		if err != nil {
			return nil, err
		}
		s.words[i] = slices.Grow(s.words[i][:0], length+2)[:length]
		if _, err := io.ReadFull(s.in, s.words[i][:length+2]); err != nil {
			return nil, err
		}
	}
	return s.words[:count], nil
}

func (s *session) answer(words [][]byte) {
	switch {
	case len(words) == 3 && bytes.EqualFold(words[0], []byte("SET")):
		set(words[1], words[2])
		s.out.WriteString("+OK\r\n")
	case len(words) == 2 && bytes.EqualFold(words[0], []byte("GET")):
		value, found := get(words[1])
		if !found {
			s.out.WriteString("$-1\r\n")
			return
		}
		reply := strconv.AppendInt(append(s.out.AvailableBuffer(), '$'), int64(len(value)), 10)
		s.out.Write(append(reply, "\r\n"...))
		s.out.Write(value)
		s.out.WriteString("\r\n")
	default:
		s.out.WriteString("-ERR unknown command\r\n")
	}
}

func serve(conn net.Conn) {
	defer conn.Close()
	s := session{in: bufio.NewReader(conn), out: bufio.NewWriter(conn)}
	for {
		words, err := s.readRequest()
		if err != nil {
			return
		}
		s.answer(words)
		if s.in.Buffered() == 0 && s.out.Flush() != nil {
			return
		}
	}
}

func main() {
	address := flag.String("listen", "127.0.0.1:0", "HOST:PORT")
	flag.Parse()
	for i := range shards {
		shards[i].values = map[string][]byte{}
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go serve(conn)
	}
}
