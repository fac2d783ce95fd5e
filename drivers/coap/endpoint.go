package coap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"mime"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"thingward/drivers/internal/href"
	"thingward/drivers/internal/rest"
	"thingward/wot"
)

// An endpoint turns one operation on one form into requests.
type endpoint struct {
	binding *Binding
	form    *wot.Form
	peer    peerKey
	address string
	// template is a request without its payload and, if the href has variables, its path.
	template request
	format   int // Content-Format, or -1 if the content type has none
}

const fetch codes.Code = 5 // RFC 8132, as are 6 and 7

var methods = map[string]codes.Code{
	"GET": codes.GET, "POST": codes.POST, "PUT": codes.PUT, "DELETE": codes.DELETE, "FETCH": fetch, "PATCH": 6, "IPATCH": 7,
}

var protocol = href.Protocol{
	Scheme: "coap", Port: "5683", SecurePort: "5684",
	Login: "declare the psk scheme in the TD, and set credentials.user and credentials.key_env in the fleet entry",
}

func (b *Binding) newEndpoint(form *wot.Form, op wot.Op) (*endpoint, error) {
	if form.Subprotocol != "" && form.Subprotocol != "cov:observe" {
		return nil, fmt.Errorf("subprotocol %q is not served: use cov:observe", form.Subprotocol)
	}
	u, key, err := parseURL(href.Skeleton(form.Href))
	if err != nil {
		return nil, fmt.Errorf("href %w", err)
	}
	e := &endpoint{binding: b, form: form, peer: key, address: u.Address()}
	if err := e.peer.secureFor(form); err != nil {
		return nil, err
	}
	if err := errors.Join(e.setMethod(op), e.setFormats(op), e.setBlocks()); err != nil {
		return nil, err
	}
	if !form.Templated() {
		e.template.options, err = withURL(e.template.options, u.URL)
	}
	return e, err
}

func (e *endpoint) LinkAddress() string { return e.peer.String() }

func (e *endpoint) Address() string { return e.address }

func (e *endpoint) Hold() func() {
	_, release := e.binding.peers.Hold(e.peer, func() *peer { return newPeer(e.peer) })
	return release
}

// parseURL also gives the device that the URL leads to.
func parseURL(text string) (href.URL, peerKey, error) {
	u, err := protocol.Parse(text)
	return u, peerKey{secure: u.Secure, hostPort: u.HostPort}, err
}

func (e *endpoint) setMethod(op wot.Op) error {
	named := e.form.Text("cov:method", "cov:methodName")
	method, known := methods[strings.ToUpper(named)]
	if named != "" && !known {
		return fmt.Errorf("cov:method %q is none of GET, POST, PUT, DELETE, FETCH, PATCH and iPATCH", named)
	}
	// One method cannot mean both, and a read must never write.
	both := e.form.Has(wot.OpRead) && e.form.Has(wot.OpWrite)
	switch op {
	case wot.OpInvoke:
		method = cmp.Or(method, codes.POST)
		e.template.once = !e.form.Affordance.Idempotent && !e.form.Affordance.Safe
	case wot.OpWrite:
		if method == codes.Empty || both && method == codes.GET && !e.form.Templated() {
			method = codes.PUT
		}
		e.template.once = method != codes.PUT
	case wot.OpRead:
		if method == codes.Empty || both && method != fetch {
			method = codes.GET
		}
		e.template.once = method != codes.GET && method != fetch
	default:
		if method != fetch {
			method = codes.GET
		}
	}
	e.template.method = method
	return nil
}

// formatTerm returns a Content-Format number that the form gives, or -1.
func (e *endpoint) formatTerm(term string) (int, error) {
	if e.form.Terms[term] == nil {
		return -1, nil
	}
	number, isNumber := wot.Number(e.form.Terms[term])
	if !isNumber || number < 0 || number > math.MaxUint16 || number != math.Trunc(number) {
		return -1, fmt.Errorf("%s must be a whole number from 0 to 65535", term)
	}
	return int(number), nil
}

func (e *endpoint) setFormats(op wot.Op) error {
	accept, err := e.formatTerm("cov:accept")
	if err != nil {
		return err
	}
	if accept >= 0 {
		e.template.options = withNumber(e.template.options, message.Accept, uint32(accept))
	}
	if e.format, err = e.formatTerm("cov:contentFormat"); e.format >= 0 || op != wot.OpWrite && op != wot.OpInvoke {
		return err
	}
	name, _, _ := mime.ParseMediaType(e.form.ContentType) // CheckContent reports a bad one.
	if name == "text/plain" {
		e.format = int(message.TextPlain)
	} else if format, unlisted := message.ToMediaType(name); unlisted == nil {
		e.format = int(format)
	}
	return err
}

func (e *endpoint) setBlocks() error {
	terms, _ := e.form.Terms["cov:blockwise"].(map[string]any)
	for name, size := range map[string]*int{"cov:block1": &e.template.uploadBlock, "cov:block2": &e.template.downloadBlock} {
		for _, term := range []string{name + "Size", name + "SZX"} {
			if terms[term] == nil {
				continue
			}
			number, _ := wot.Number(terms[term])
			if !slices.Contains([]float64{16, 32, 64, 128, 256, 512, 1024}, number) {
				return fmt.Errorf("%s must be a power of two from 16 to 1024", term)
			}
			*size = int(number)
		}
	}
	return nil
}

// withURL returns options with u's host, path and query added. Each segment is
// an option of its own, so an escaped / or & in a value stays in that value.
func withURL(options message.Options, u *url.URL) (message.Options, error) {
	const longest, longestURL = 255, 1024
	if len(u.Path)+len(u.RawQuery) > longestURL {
		return nil, fmt.Errorf("the URL's path and query are longer than %d bytes", longestURL)
	}
	options = slices.Clone(options)
	if _, err := netip.ParseAddr(u.Hostname()); err != nil {
		options = options.Add(message.Option{ID: message.URIHost, Value: []byte(strings.ToLower(u.Hostname()))})
	}
	add := func(id message.OptionID, text, separator string) error {
		if text == "" {
			return nil
		}
		for part := range strings.SplitSeq(text, separator) {
			value, err := url.PathUnescape(part)
			if err != nil || len(value) > longest {
				return fmt.Errorf("a part of the URL is badly escaped or longer than %d bytes", longest)
			}
			options = options.Add(message.Option{ID: id, Value: []byte(value)})
		}
		return nil
	}
	err := cmp.Or(add(message.URIPath, strings.TrimPrefix(u.EscapedPath(), "/"), "/"), add(message.URIQuery, u.RawQuery, "&"))
	return options, err
}

func (e *endpoint) compose(variables map[string]any, body any, hasBody bool) (req request, err error) {
	req = e.template
	if hasBody && req.method == codes.GET {
		if err := rest.CheckNoBody("GET", body); err != nil {
			return req, err
		}
	} else if hasBody {
		if req.payload, err = e.form.Encode(body); err != nil {
			return req, err
		}
		if e.format >= 0 {
			req.options = withNumber(req.options, message.ContentFormat, uint32(e.format))
		}
	}
	if !e.form.Templated() {
		return req, nil
	}
	text, err := e.form.Expand(variables)
	if err != nil {
		return req, err
	}
	u, key, err := parseURL(text)
	if err != nil || key.hostPort != e.peer.hostPort {
		return req, errors.New("the URI variables do not give a URL on the device")
	}
	req.options, err = withURL(req.options, u.URL)
	return req, err
}

func (e *endpoint) call(ctx context.Context, req request) (answer, error) {
	p, held := e.binding.peers.Get(e.peer)
	if !held {
		return answer{}, notSent(errClosed)
	}
	return p.call(ctx, req)
}

func (e *endpoint) message(got answer) wot.Message {
	return wot.Message{Decode: func() (any, error) { return e.decode(got) }, At: got.at}
}

func understood(option message.Option) bool {
	definition, defined := message.CoapOptionDefs[option.ID]
	return defined && option.ID != message.QBlock2 && len(option.Value) <= int(definition.MaxLen)
}

// decode trusts the TD unless the device names a structured format.
func (e *endpoint) decode(got answer) (any, error) {
	for _, option := range got.Options {
		// An odd number marks an option without which the payload means something else (RFC 7252, 5.4.1).
		if option.ID%2 == 1 && !understood(option) {
			return nil, fmt.Errorf("the answer has the critical option %d, which is not supported", option.ID)
		}
	}
	format, absent := got.Options.ContentFormat()
	switch {
	case absent == nil && (format == message.AppJSON || format == message.AppCBOR):
		return e.form.Decode(got.Payload, format.String())
	case absent == nil && format != message.TextPlain:
		return e.form.Decode(got.Payload, "")
	}
	value, err := e.form.Decode(got.Payload, "")
	if err != nil && absent == nil {
		return e.form.Decode(got.Payload, format.String())
	}
	return value, err
}
