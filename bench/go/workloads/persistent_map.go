package main

type version struct {
	left, right *version
	key, value  uint64
}

func (m *version) with(key, value uint64) *version {
	switch {
	case m == nil:
		return &version{nil, nil, key, value}
	case key < m.key:
		return &version{m.left.with(key, value), m.right, m.key, m.value}
	case key > m.key:
		return &version{m.left, m.right.with(key, value), m.key, m.value}
	}
	return &version{m.left, m.right, key, value}
}

func (m *version) total() uint64 {
	if m == nil {
		return 0
	}
	return m.value + m.left.total() + m.right.total()
}

func persistentMap(args []int) uint64 {
	const versions = 1024
	var random splitMix
	defer timed()()
	history := make([]*version, versions)
	for i := 1; i <= args[1]; i++ {
		history[i%versions] = history[(i-1)%versions].with(mix(uint64(random.below(args[0])))>>1, uint64(i))
	}
	return history[0].total() + history[versions/2].total()
}
