package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"thingward/wot"
)

const (
	queueLength = 8192
	batchLength = 512
	// lastChance is how long a shutdown waits for the collector.
	lastChance = time.Second
	// mostDoublings bounds the pause between tries, and longestRetryAfter the collector's own.
	mostDoublings     = 3
	longestRetryAfter = 10 * time.Minute
)

// Settings say where traces go.
type Settings struct {
	endpoint       string
	headers        map[string]string
	resource       []attribute
	timeout, delay time.Duration
}

// ReadSettings reads OpenTelemetry's variables. It returns nil if they leave tracing
// off. Its errors show no value that may be a secret.
func ReadSettings(getenv func(string) string, version string) (*Settings, error) {
	otlp := func(name string) string {
		return cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	s := &Settings{endpoint: otlp("ENDPOINT")}
	if s.endpoint == "" || strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(getenv("OTEL_TRACES_EXPORTER"), "none") {
		return nil, nil
	}
	address, err := url.Parse(s.endpoint)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL, such as http://localhost:4318")
	}
	if getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		s.endpoint = address.JoinPath("v1/traces").String()
	}
	if protocol := otlp("PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "http/protobuf") {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, and only http/protobuf is spoken", protocol)
	}
	var failures [4]error
	var resource map[string]string
	s.headers, failures[0] = pairs("OTEL_EXPORTER_OTLP_HEADERS", otlp("HEADERS"))
	resource, failures[1] = pairs("OTEL_RESOURCE_ATTRIBUTES", getenv("OTEL_RESOURCE_ATTRIBUTES"))
	s.timeout, failures[2] = milliseconds("OTEL_EXPORTER_OTLP_TIMEOUT", cmp.Or(otlp("TIMEOUT"), "10000"))
	s.delay, failures[3] = milliseconds("OTEL_BSP_SCHEDULE_DELAY", cmp.Or(getenv("OTEL_BSP_SCHEDULE_DELAY"), "5000"))
	if err := errors.Join(failures[:]...); err != nil {
		return nil, err
	}
	resource["service.name"] = cmp.Or(getenv("OTEL_SERVICE_NAME"), resource["service.name"], "thingward")
	resource["service.version"] = cmp.Or(resource["service.version"], version)
	for _, key := range slices.Sorted(maps.Keys(resource)) {
		s.resource = append(s.resource, attribute{key, resource[key]})
	}
	return s, nil
}

func pairs(variable, list string) (map[string]string, error) {
	found := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, escaped, paired := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if key = strings.TrimSpace(key); !paired || key == "" || err != nil {
			return nil, fmt.Errorf("%s must be key=value pairs, with commas between them and values percent-encoded", variable)
		}
		found[key] = value
	}
	return found, nil
}

func milliseconds(variable, text string) (time.Duration, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf("%s is %q, and must be a positive number of milliseconds", variable, text)
	}
	return time.Duration(n) * time.Millisecond, nil
}

// An exporter posts spans in batches. A collector that is slow or down costs spans,
// and nothing else.
type exporter struct {
	*Settings
	log     *slog.Logger
	client  *http.Client
	queue   chan message
	dropped atomic.Int64
	// failures counts those in a row, and notBefore is when to try again.
	failures  int
	notBefore time.Time

	closing, closed chan struct{}
	// abort ends a request that outlasts the last chance.
	abort context.CancelFunc
}

func newExporter(settings *Settings, log *slog.Logger) *exporter {
	e := &exporter{Settings: settings, log: log, queue: make(chan message, queueLength), closing: make(chan struct{}), closed: make(chan struct{})}
	e.client = &http.Client{
		Timeout: settings.timeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
		// The headers may hold a key, which is for this collector only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var ctx context.Context
	ctx, e.abort = context.WithCancel(context.Background())
	go e.run(ctx)
	return e
}

func (e *exporter) add(s *span) {
	if s.unsampled {
		return
	}
	select {
	case e.queue <- s.encode():
	default:
		e.dropped.Add(1)
	}
}

func (e *exporter) run(ctx context.Context) {
	defer close(e.closed)
	ticker := time.NewTicker(e.delay)
	defer ticker.Stop()
	var batch []message
	for {
		queue := e.queue
		if len(batch) == batchLength { // It failed, and waits for the next tick.
			queue = nil
		}
		select {
		case encoded := <-queue:
			if batch = append(batch, encoded); len(batch) == batchLength {
				batch = e.send(ctx, batch)
			}
		case <-ticker.C:
			batch = e.send(ctx, batch)
		case <-e.closing:
			for range len(e.queue) {
				batch = append(batch, <-e.queue)
			}
			e.notBefore = time.Time{}
			e.send(ctx, batch)
			return
		}
	}
}

// send returns the spans that are worth another try.
func (e *exporter) send(ctx context.Context, batch []message) []message {
	if len(batch) == 0 || time.Now().Before(e.notBefore) {
		return batch
	}
	retry, err := e.post(ctx, exportRequest(e.resource, batch))
	if err == nil {
		e.failures = 0
		return nil
	}
	if e.failures++; e.failures == 1 {
		e.log.Warn("cannot export traces", "error", err)
	}
	if !retry {
		e.dropped.Add(int64(len(batch)))
		return nil
	}
	if !e.notBefore.After(time.Now()) { // The collector named no time. Jitter keeps a fleet out of step.
		pause := e.delay << min(e.failures-1, mostDoublings)
		e.notBefore = time.Now().Add(pause - rand.N(pause/2))
	}
	return batch
}

func (e *exporter) post(ctx context.Context, body []byte) (retry bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("the endpoint is no URL")
	}
	for name, value := range e.headers {
		request.Header.Set(name, value)
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	response, err := e.client.Do(request)
	if err != nil {
		return true, errors.Unwrap(err) // Without the URL, which may hold a key.
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // The status says enough without it.
	if response.StatusCode/100 == 2 {
		e.dropped.Add(min(rejectedSpans(answer), queueLength+batchLength))
		return false, nil
	}
	e.notBefore = time.Now().Add(min(wot.RetryAfter(response.Header), longestRetryAfter))
	passing := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return slices.Contains(passing, response.StatusCode), fmt.Errorf("the collector answered %d", response.StatusCode)
}

func (e *exporter) close() {
	defer e.client.CloseIdleConnections()
	defer e.abort()
	defer time.AfterFunc(lastChance, e.abort).Stop()
	close(e.closing)
	<-e.closed
}
