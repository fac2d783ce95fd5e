package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"thingward/wot"
	"thingward/wot/chans"
)

const (
	firstPause = 500 * time.Millisecond
	// longestPause is the most that we wait to try again. A server that asks
	// for more has failed, and the fallback's turn has come.
	longestPause = time.Minute
)

// sharedTransport is used without an http.Client, so no redirect is followed.
var sharedTransport = sync.OnceValue(func() http.RoundTripper {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
	}
})

// object is a JSON object on its way out.
type object = map[string]any

// server posts requests to one model's service.
type server struct {
	settings
	secret func(name string) (string, error)
	// transport replaces sharedTransport in tests.
	transport http.RoundTripper
}

// exchange is a request, and what to do with its answer.
type exchange struct {
	address *url.URL
	body    object
	// authorize adds the key, which may be empty, and the format's own headers.
	authorize func(header http.Header, key string)
	// declines, unless nil, tells the model's refusal from a server's failure.
	declines func(status int, body []byte) bool
	// read is called for each attempt that the server accepts.
	read func(response *http.Response, key string) error
}

func bearer(header http.Header, key string) {
	if key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
}

// transient marks a failure that another attempt may not meet.
type transient struct {
	error
	// after is the pause that the server asked for.
	after time.Duration
}

func (t transient) Unwrap() error { return t.error }

// post makes the exchange, trying again after transient failures. Asking a
// model twice costs money but moves nothing.
func (s *server) post(ctx context.Context, e exchange) error {
	key, err := s.key()
	if err != nil {
		return s.failure(err, "")
	}
	body, err := json.Marshal(e.body)
	if err != nil {
		return s.failure(err, key)
	}
	for attempt := 0; ; attempt++ {
		err := s.attempt(ctx, e, body, key)
		if err == nil {
			return nil
		}
		again, ok := errors.AsType[transient](err)
		if !ok || attempt == s.retries {
			return s.failure(err, key)
		}
		backoff := min(firstPause<<attempt, longestPause)
		pause := max(again.after, backoff-rand.N(backoff/4))
		if pause > longestPause || outlasts(ctx, pause) {
			return s.failure(err, key)
		}
		if !chans.Sleep(ctx, pause) {
			return s.failure(ctx.Err(), key)
		}
	}
}

func (s *server) key() (string, error) {
	if len(s.keyVariables) == 0 {
		return s.placeholder, nil
	}
	for _, variable := range s.keyVariables {
		key := os.Getenv(variable)
		if s.secret != nil {
			key, _ = s.secret(variable) // a key that cannot be had is reported below
		}
		key = strings.TrimSpace(key)
		if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return "", fmt.Errorf("%s holds more than a key: it has a space, a line break or a character outside ASCII", variable)
		}
		if key != "" {
			return key, nil
		}
	}
	return "", fmt.Errorf("no key: set the environment variable or systemd credential %s", s.keyVariables[0])
}

func (s *server) attempt(ctx context.Context, e exchange, body []byte, key string) error {
	timed, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := s.send(timed, e, body, key)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case timed.Err() != nil:
		return fmt.Errorf("%s gave no whole answer within %v (options.timeout)", s.base.Host, s.timeout)
	}
	return err
}

func (s *server) send(ctx context.Context, e exchange, body []byte, key string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("options.api_base is not a usable address") // err quotes it
	}
	request.Header = s.header.Clone()
	e.authorize(request.Header, key)
	transport := s.transport
	if transport == nil {
		transport = sharedTransport()
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return s.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return s.refusal(e, response, key)
	}
	return e.read(response, key)
}

func (s *server) unreachable(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		err = network.Err // the rest repeats the address
	}
	err = fmt.Errorf("cannot reach %s: %w", s.base.Host, err)
	if _, lasting := errors.AsType[*tls.CertificateVerificationError](err); lasting {
		return err
	}
	return transient{error: err}
}

// refusal explains a status other than 200.
func (s *server) refusal(e exchange, response *http.Response, key string) error {
	status := response.StatusCode
	what := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", s.base.Host, status, http.StatusText(status)))
	switch {
	case status/100 == 3:
		return fmt.Errorf("%s: redirects are not followed, so put the final address in options.api_base", what)
	// A 401's own words are left out, since they tend to quote part of the key.
	case status == http.StatusUnauthorized && key == "":
		return fmt.Errorf("%s: no key was sent; name its variable in options.api_key_env", what)
	case status == http.StatusUnauthorized && s.placeholder != "":
		return fmt.Errorf("%s: it does not accept options.api_key", what)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s: it does not accept the key in %s", what, strings.Join(s.keyVariables, " or "))
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status says enough without it
	err := complaint(what, body)
	switch {
	case e.declines != nil && e.declines(status, body):
		return errDeclined
	case status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %w", ErrTooLong, err)
	case status == http.StatusBadRequest && rejectsThinking(body):
		return fmt.Errorf("%w: %w", errStaleThinking, err)
	case !mayPass(response) || errors.Is(err, ErrTooLong):
		return err
	}
	after := cmp.Or(wot.RetryAfter(response.Header), retryDelay(body))
	if after > 0 {
		err = fmt.Errorf("%w (try again in %v)", err, after.Round(time.Second))
	}
	return transient{err, after}
}

// mayPass reports whether a refusal is worth another attempt. OpenAI and Anthropic
// say so themselves, since a 429 may be a spent quota.
func mayPass(response *http.Response) bool {
	if advice, err := strconv.ParseBool(response.Header.Get("X-Should-Retry")); err == nil {
		return advice
	}
	switch response.StatusCode {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return response.StatusCode >= http.StatusInternalServerError && response.StatusCode != http.StatusNotImplemented
}

// retryDelay reads the pause that Gemini gives in its error's RetryInfo, such as "7.5s".
func retryDelay(body []byte) time.Duration {
	pause, _ := time.ParseDuration(gjson.GetBytes(body, "error.details.#.retryDelay|0").Str) // It is optional.
	return min(max(pause, 0), million*time.Second)
}
