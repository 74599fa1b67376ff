package main

type vertex struct {
	edges [3]*vertex
	id    uint64
}

func makeVertices(count int) []*vertex {
	vertices := make([]*vertex, count)
	for i := range vertices {
		vertices[i] = new(vertex)
	}
	return vertices
}

func rewireGraph(args []int) (sum uint64) {
	size := args[0]
	var random splitMix
	defer timed()()
	vertices := makeVertices(size)
	for step := range args[1] {
		fresh := &vertex{id: uint64(step)}
		for i := range fresh.edges {
			fresh.edges[i] = vertices[random.below(size)]
		}
		slot := &vertices[random.below(size)]
		sum += (*slot).id
		(*slot).edges = [3]*vertex{}
		*slot = fresh
		vertices[random.below(size)].edges[step%3] = fresh
	}
	for _, v := range vertices {
		if v.edges[0] != nil {
			sum += v.edges[0].id
		}
	}
	return sum
}
