package main

import "strconv"

const maxBacklog = 1000

type message struct {
	id    int
	topic string
	body  []byte
}

type delivery struct {
	message *message
	tag     int
}

type subscriber struct {
	batch, nextTag int
	queue          []*delivery
	unacknowledged map[int]*delivery
}

type topic struct {
	name        string
	subscribers []*subscriber
}

type broker map[string]*topic

func (b broker) subscribe(name string, s *subscriber) {
	if b[name] == nil {
		b[name] = &topic{name: name}
	}
	b[name].subscribers = append(b[name].subscribers, s)
}

func (b broker) publish(name string, id, size int) {
	t := b[name]
	if t == nil {
		return
	}
	m := &message{id, t.name, make([]byte, size)}
	for _, s := range t.subscribers {
		if len(s.queue) == maxBacklog {
			s.queue = s.queue[1:]
		}
		s.queue = append(s.queue, &delivery{m, s.nextTag})
		s.nextTag++
	}
}

func (s *subscriber) fetch() (batch []*delivery) {
	for ; len(batch) < s.batch && len(s.queue) > 0; s.queue = s.queue[1:] {
		batch = append(batch, s.queue[0])
		s.unacknowledged[s.queue[0].tag] = s.queue[0]
	}
	return batch
}

type client struct {
	subscriber *subscriber
	batch      []*delivery
}

func runBroker(args []int) (sum uint64) {
	var random splitMix
	defer timed()()
	anyTopic := func() string { return "orders.region." + strconv.Itoa(random.below(args[0]/3)) }
	b := broker{}
	clients := make([]client, args[0])
	for i := range clients {
		s := &subscriber{batch: 32, unacknowledged: map[int]*delivery{}}
		if random.below(20) == 0 {
			s.batch = 1
		}
		clients[i].subscriber = s
		for range 2 {
			b.subscribe(anyTopic(), s)
		}
	}
	for id := range args[1] {
		b.publish(anyTopic(), id, 32+random.below(400))
		c := &clients[random.below(len(clients))]
		for _, d := range c.batch {
			delete(c.subscriber.unacknowledged, d.tag)
		}
		c.batch = c.subscriber.fetch()
		for _, d := range c.batch {
			sum += uint64(d.message.id + len(d.message.body))
		}
	}
	return sum
}
