package coap

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"thingward/wot"
)

const largestBlock = 1024

var errChanged = errors.New("the resource changed while its blocks were read")

// A request is what we ask of a device, in however many messages.
type request struct {
	manner
	method  codes.Code
	options message.Options // shared, so changed only in a copy
	payload []byte
	// The block sizes that the form asks for, or zero.
	uploadBlock, downloadBlock int
}

func (r request) inBlocks() bool { return len(r.payload) > cmp.Or(r.uploadBlock, largestBlock) }

// opening returns the message that draws the first block of the answer.
func (r request) opening(token message.Token) message.Message {
	m := message.Message{Code: r.method, Token: token, Options: r.options, Payload: r.payload}
	if r.downloadBlock != 0 {
		m.Options = block{size: r.downloadBlock}.in(m.Options, message.Block2)
	}
	return m
}

// An answer is a response with the payload of all its blocks.
type answer struct {
	packet
	// broken says why the payload is missing.
	broken error
}

// verdict says what a response code means for a command.
func (p packet) verdict() error {
	const longest = 200
	if p.Code>>5 == 2 {
		return nil
	}
	said := fmt.Sprintf("%d.%02d %s", p.Code>>5, p.Code&31, p.Code)
	if len(p.Payload) > 0 {
		said += fmt.Sprintf(": %q", strings.TrimSpace(string(p.Payload[:min(len(p.Payload), longest)])))
	}
	if p.Code == codes.BadGateway || p.Code == codes.GatewayTimeout {
		return fmt.Errorf("a gateway answered %s", said)
	}
	if p.afterRepeat && !slices.Contains(lastingRefusals, p.Code) {
		// A device that runs duplicates may be turning down the second because it ran the first.
		return fmt.Errorf("the device answered a retransmission with %s", said)
	}
	return fmt.Errorf("%w: %s", wot.ErrRejected, said)
}

// lastingRefusals are the codes that each copy of a request gets alike.
var lastingRefusals = []codes.Code{
	codes.Unauthorized, codes.BadOption, codes.NotFound, codes.MethodNotAllowed, codes.NotAcceptable,
	codes.RequestEntityTooLarge, codes.UnsupportedMediaType, codes.NotImplemented, codes.ProxyingNotSupported,
}

// withNumber returns a copy of options in which id has that value.
func withNumber(options message.Options, id message.OptionID, value uint32) message.Options {
	options, _, _ = slices.Clone(options).SetUint32(make([]byte, 4), id, value) // Four bytes always do.
	return options
}

// A block is the value of a Block1 or Block2 option.
type block struct {
	offset, size int
	more         bool
}

func blockOf(p packet, id message.OptionID) (block, bool) {
	value, err := p.Options.GetUint32(id)
	size := min(16<<(value&7), largestBlock)
	return block{offset: int(value>>4&0xfffff) * size, size: size, more: value&8 != 0}, err == nil
}

func (b block) in(options message.Options, id message.OptionID) message.Options {
	value := uint32(b.offset/b.size<<4 | (bits.Len(uint(b.size)) - 5))
	if b.more {
		value |= 8
	}
	return withNumber(options, id, value)
}

// transfer sends req and collects the answer. One token serves throughout, since
// some servers match the blocks by it.
func (s *session) transfer(ctx context.Context, req request) (answer, error) {
	token := newToken()
	var first packet
	var err error
	if req.inBlocks() {
		first, err = s.upload(ctx, req, token)
	} else {
		first, err = s.exchange(ctx, req.opening(token), req.manner)
	}
	if err != nil {
		return answer{}, err
	}
	return s.download(ctx, req, token, first), nil
}

func (s *session) upload(ctx context.Context, req request, token message.Token) (packet, error) {
	next := block{size: cmp.Or(req.uploadBlock, largestBlock)}
	applied := false // The device has acted on a block, as against keeping it for the whole.
	for {
		end := min(next.offset+next.size, len(req.payload))
		next.more = end < len(req.payload)
		m, how := req.opening(token), req.manner
		if next.more {
			// The device acts on the last block, so the others may be repeated.
			m.Options, how.once, how.command = req.options, false, false
		}
		m.Options = next.in(withNumber(m.Options, message.Size1, uint32(len(req.payload))), message.Block1)
		m.Payload = req.payload[next.offset:end]
		got, err := s.exchange(ctx, m, how)
		if refusal := cmp.Or(err, got.verdict()); applied && errors.Is(refusal, wot.ErrRejected) {
			return got, fmt.Errorf("the device acted on the first %d bytes, and then %s", next.offset, refusal.Error())
		}
		if err != nil && next.offset > 0 {
			// A device may apply each block as it comes, so this is never "not sent".
			return got, fmt.Errorf("the upload broke off after %d bytes: %w", next.offset, afterSending(err))
		}
		if err != nil || got.verdict() != nil {
			return got, err
		}
		if !next.more {
			if got.Code == codes.Continue {
				return got, errors.New("the device waits for more than the whole upload")
			}
			return got, nil
		}
		taken, inBlocks := blockOf(got, message.Block1)
		if !inBlocks && got.Code != codes.Continue {
			return got, errors.New("the device took one block for the whole upload")
		}
		applied = applied || got.Code != codes.Continue
		if next.offset = end; inBlocks {
			next.size = min(next.size, taken.size)
		}
	}
}

// download fetches the blocks that follow first.
func (s *session) download(ctx context.Context, req request, token message.Token, first packet) answer {
	part, inBlocks := blockOf(first, message.Block2)
	if !inBlocks || first.verdict() != nil {
		return answer{packet: first}
	}
	broken := func(err error) answer {
		first.Payload = nil
		return answer{packet: first, broken: err}
	}
	if part.more && req.once {
		// Asking for a block repeats the request, and some devices then act again.
		return broken(errors.New("the answer comes in blocks, and the request may not be repeated"))
	}
	version, _ := first.Options.GetBytes(message.ETag)
	var whole []byte
	for got := first; ; {
		if part.offset != len(whole) || part.more && len(got.Payload) != part.size {
			return broken(errors.New("the device's blocks do not fit together"))
		}
		if whole = append(whole, got.Payload...); len(whole) > wot.MaxPayload || part.more && len(whole) == wot.MaxPayload {
			return broken(fmt.Errorf("the payload is larger than %d MiB", wot.MaxPayload>>20))
		}
		if !part.more {
			first.Payload = whole
			return answer{packet: first}
		}
		options := block{offset: len(whole), size: part.size}.in(req.options, message.Block2)
		var err error
		got, err = s.exchange(ctx, message.Message{Code: req.method, Token: token, Options: options}, manner{})
		if err = cmp.Or(err, got.verdict()); err != nil {
			return broken(err)
		}
		if tag, _ := got.Options.GetBytes(message.ETag); tag != nil && !bytes.Equal(tag, version) && version != nil {
			return broken(errChanged)
		}
		part, _ = blockOf(got, message.Block2)
	}
}
