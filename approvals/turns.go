package approvals

import "slices"

// turns lets those who need the same lamp or input have it one by one, in order.
type turns []*turn

type turn struct {
	uses []string
	// come is closed when nobody earlier uses any of those.
	come   chan struct{}
	isCome bool
}

func (q *turns) join(uses []string) *turn {
	t := &turn{uses: uses, come: make(chan struct{})}
	*q = append(*q, t)
	q.advance()
	return t
}

func (q *turns) leave(t *turn) {
	*q = slices.DeleteFunc(*q, func(other *turn) bool { return other == t })
	q.advance()
}

func (q *turns) advance() {
	taken := map[string]bool{}
	for _, t := range *q {
		if !t.isCome && !slices.ContainsFunc(t.uses, func(name string) bool { return taken[name] }) {
			t.isCome = true
			close(t.come)
		}
		for _, name := range t.uses {
			taken[name] = true
		}
	}
}
