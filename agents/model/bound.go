package model

import "math"

// A Bound is the most that a request can consume. What has no bound is infinite.
type Bound struct {
	// Tokens are those in and out, and Cost is in US dollars.
	Tokens, Cost float64
}

// Plus gives the bound of both requests.
func (b Bound) Plus(other Bound) Bound { return Bound{b.Tokens + other.Tokens, b.Cost + other.Cost} }

// bound covers every attempt at a request that takes in and gives out so many tokens.
func (s *settings) bound(input, output float64) Bound {
	attempts := float64(s.retries + 1)
	b := Bound{Tokens: attempts * (input + output), Cost: math.Inf(1)}
	switch {
	case s.price == nil:
	case *s.price == price{}:
		b.Cost = 0
	case !math.IsInf(b.Tokens, 0):
		b.Cost = attempts * (input*s.price.input + output*s.price.output) / million
	}
	return b
}

func (c chat) Most(request *Request) Bound {
	// A token is at least a byte. A server wraps each message and tool, and adds
	// a prompt of its own about tools.
	const wrapping, ownPrompt = 64, 1024
	input := float64(request.size() + len(request.Schema) + wrapping*(len(request.Messages)+len(request.Tools)) + ownPrompt)
	output := float64(c.limit(request))
	if output == 0 {
		output = math.Inf(1)
	}
	for _, message := range request.Messages {
		if input += float64(len(message.Opaque)); len(message.Images) > 0 { // Each model counts a picture in its own way.
			input = math.Inf(1)
		}
	}
	return c.bound(input, output)
}

func (d decisions) Most(*Request) Bound { return d.bound(math.Inf(1), 0) }

func (c chain) Most(request *Request) (b Bound) {
	for _, model := range c {
		b = b.Plus(model.Most(request))
	}
	return b
}

func (s scripted) Most(request *Request) Bound {
	if len(s.replies) == 0 {
		return Bound{}
	}
	usage := s.replies[min(request.Turn, len(s.replies)-1)].Usage
	if usage.Unpriced {
		usage.Cost = math.Inf(1)
	}
	return Bound{float64(usage.InputTokens + usage.OutputTokens), usage.Cost}
}
