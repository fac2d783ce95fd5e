package http

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"thingward/wot"
)

// An answer is a response that has been read to its end, or as far as it went.
type answer struct {
	status int
	header http.Header
	body   []byte
	// broken says why the body is missing.
	broken error
}

var errTooLarge = fmt.Errorf("the payload is larger than %d MiB", wot.MaxPayload>>20)

// collect reads the body and gives the connection back.
func (r *response) collect() answer {
	got := answer{status: r.StatusCode, header: r.Header}
	var err error
	switch {
	case r.Body == http.NoBody:
	case r.ContentLength > wot.MaxPayload:
		got.broken = errTooLarge
	case r.ContentLength >= 0:
		got.body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, got.body)
	default:
		got.body, err = io.ReadAll(io.LimitReader(r.Body, wot.MaxPayload+1))
	}
	if len(got.body) > wot.MaxPayload {
		got.body, got.broken = nil, errTooLarge
	} else if err != nil {
		got.body, got.broken = nil, fmt.Errorf("the answer broke off: %w", r.conn.cause())
	}
	r.finish(got.broken == nil && !r.Close)
	return got
}

// verdict says what a status means for a command.
func (e *endpoint) verdict(got answer) error {
	if got.status/100 == 2 {
		return nil
	}
	said := strings.TrimSpace(fmt.Sprint(got.status, " ", http.StatusText(got.status)))
	if got.status/100 == 3 {
		said += " (redirects are not followed)"
	} else if quote := e.quote(string(got.body)); quote != "" {
		said += ": " + quote
	}
	switch {
	case got.status == http.StatusFound, got.status == http.StatusSeeOther, got.status == http.StatusNotModified:
		// Web forms act first and then redirect.
		return fmt.Errorf("the device answered %s", said)
	case got.status == http.StatusBadGateway, got.status == http.StatusGatewayTimeout, got.status >= 520:
		return fmt.Errorf("a gateway answered %s", said)
	}
	return fmt.Errorf("%w: %s", wot.ErrRejected, said)
}

// quote makes one short line of a device's explanation. Devices echo requests
// in any encoding, so one that may have been sent a secret is not quoted.
func (e *endpoint) quote(text string) string {
	const longest = 200
	if e.login.private || text == "" {
		return ""
	}
	return fmt.Sprintf("%q", strings.Join(strings.Fields(text[:min(len(text), longest)]), " "))
}

// compresses knows the registered content codings. Small servers also put a charset there.
func compresses(coding string) bool {
	return slices.Contains([]string{"gzip", "x-gzip", "deflate", "br", "zstd", "compress", "x-compress"}, strings.ToLower(coding))
}

// decode trusts the TD over the labels that small servers put on everything.
func (e *endpoint) decode(got answer) (any, error) {
	if coding := got.header["Content-Encoding"]; len(got.body) > 0 && slices.ContainsFunc(coding, compresses) {
		return nil, errors.New("the device compressed its answer, which is not supported")
	}
	label := got.header.Get("Content-Type")
	if strings.HasPrefix(label, "text/") {
		if value, err := e.form.Decode(got.body, ""); err == nil {
			return value, nil
		}
	}
	return e.form.Decode(got.body, label)
}
