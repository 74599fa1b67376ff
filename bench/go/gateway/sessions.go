package main

import (
	"crypto/rand"
	"encoding/hex"
	"sync"
	"time"
)

const (
	generationSize = 10_000
	generationAge  = 15 * time.Minute
	recentProducts = 5
)

func randomHex(bytes int) string {
	data := make([]byte, bytes)
	rand.Read(data)
	return hex.EncodeToString(data)
}

type session struct {
	id     string
	mutex  sync.Mutex
	recent []string
}

// visit records a product, and returns those that came before it.
func (s *session) visit(product string) []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	earlier := append([]string{}, s.recent...)
	if len(s.recent) == recentProducts {
		s.recent = s.recent[1:]
	}
	s.recent = append(s.recent, product)
	return earlier
}

type table struct {
	young, old map[string]*session
	turned     time.Time
}

func (t *table) age(now time.Time) {
	if elapsed := now.Sub(t.turned); elapsed >= generationAge || len(t.young) >= generationSize {
		t.old, t.young, t.turned = t.young, map[string]*session{}, now
		if elapsed >= 2*generationAge {
			t.old = nil
		}
	}
}

func (t *table) take(id string) *session {
	for _, generation := range []map[string]*session{t.young, t.old} {
		if found := generation[id]; found != nil {
			delete(generation, id)
			return found
		}
	}
	return nil
}

type sessions struct {
	mutex               sync.Mutex
	newcomers, regulars table
}

func (s *sessions) open(id string) *session {
	if found := s.find(id); found != nil {
		return found
	}
	fresh := &session{id: randomHex(16)}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.newcomers.age(time.Now())
	s.newcomers.young[fresh.id] = fresh
	return fresh
}

func (s *sessions) find(id string) *session {
	if id == "" {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := time.Now()
	s.newcomers.age(now)
	s.regulars.age(now)
	found := s.regulars.take(id)
	if found == nil {
		found = s.newcomers.take(id)
	}
	if found != nil {
		s.regulars.young[found.id] = found
	}
	return found
}
