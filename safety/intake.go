package safety

import (
	"sync"

	"thingward/wot"
)

// Parsed arguments can take fifty times the memory of their text, so a caller's calls
// under way may have only so many bytes between them. Small ones are not counted, which
// lets stop steps past a caller's own backlog.
const (
	smallArguments = 1 << 10
	mostArguments  = 2 * wot.MaxArguments
)

// An intake counts those bytes by caller. The zero value is ready.
type intake struct {
	mu   sync.Mutex
	held map[string]int
}

// take makes a call of a request, or one that will be refused unparsed. Each must be given back.
func (in *intake) take(request Call) *call {
	size := len(request.Args)
	if size <= smallArguments || size > wot.MaxArguments {
		return newCall(request)
	}
	if !in.add(request.Caller, size) {
		c := &call{Call: request}
		c.malformed = refuse(CodeRate, "the calls that %s has under way may have %d bytes of arguments between them; wait for one to end", request.Caller, mostArguments)
		c.Correlation = "" // Arguments that were not read cannot be compared with a repeat's.
		return c
	}
	c := newCall(request)
	c.taken = size
	return c
}

func (in *intake) giveBack(c *call) {
	if c.taken > 0 {
		in.add(c.Caller, -c.taken)
	}
}

func (in *intake) add(caller string, bytes int) (fits bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch sum := in.held[caller] + bytes; {
	case sum > mostArguments:
		return false
	case sum == 0:
		delete(in.held, caller)
	case in.held == nil:
		in.held = map[string]int{caller: sum}
	default:
		in.held[caller] = sum
	}
	return true
}
