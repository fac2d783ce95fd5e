package api

import (
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"thingward/safety"
	"thingward/wot"
)

// Header values are shared, so that a call allocates none of them.
var (
	jsonType = []string{"application/json"}
	noStore  = []string{"no-store"}
	yes      = []string{"true"}
	outcomes = map[safety.Outcome][]string{
		safety.Confirmed: {string(safety.Confirmed)},
		safety.Sent:      {string(safety.Sent)},
		safety.Refused:   {string(safety.Refused)},
		safety.Failed:    {string(safety.Failed)},
		safety.Unknown:   {string(safety.Unknown)},
	}
)

// A problem is an RFC 9457 document.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	safety.Result
}

func statusOf(result safety.Result) int {
	switch result.Outcome {
	case safety.Failed:
		return http.StatusBadGateway
	case safety.Unknown:
		return http.StatusGatewayTimeout
	}
	switch result.Code {
	case safety.CodeGrant, safety.CodeDeclined:
		return http.StatusForbidden
	case safety.CodeInput:
		return http.StatusBadRequest
	case safety.CodeLimit:
		return http.StatusUnprocessableEntity
	case safety.CodeRate, safety.CodeTotal:
		return http.StatusTooManyRequests
	case safety.CodeStopped:
		return http.StatusLocked
	case safety.CodeRecord:
		return http.StatusFailedDependency
	}
	return http.StatusConflict
}

func writeFault(w http.ResponseWriter, fault *safety.Fault) {
	result := fault.Result()
	writeProblem(w, statusOf(result), result)
}

func writeProblem(w http.ResponseWriter, status int, result safety.Result) {
	describeResult(w.Header(), &result)
	if result.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.FormatFloat(math.Ceil(result.RetryAfter), 'f', 0, 64))
	}
	result.Output = encoded(result.Output)
	writeDocument(w, status, "application/problem+json", problem{Title: http.StatusText(status), Status: status, Result: result})
}

func describeResult(header http.Header, result *safety.Result) {
	if result.Outcome != "" {
		header[HeaderOutcome] = outcomes[result.Outcome]
	}
	if result.ID != "" {
		header["Thingward-Call"] = []string{result.ID}
	}
	if result.Open {
		header["Thingward-Open"] = yes
	}
	if result.Repeated {
		header["Thingward-Repeated"] = yes
	}
}

// encoded readies a value for encoding/json, which would refuse a device's NaN.
func encoded(value any) any {
	if value == nil {
		return nil
	}
	return json.RawMessage(wot.AppendJSON(nil, value))
}

// writeDocument's reply is stored nowhere, since it depends on who asks and when.
func writeDocument(w http.ResponseWriter, status int, mediaType string, document any) {
	w.Header().Set("Content-Type", mediaType)
	w.Header()["Cache-Control"] = noStore
	w.WriteHeader(status)
	_ = json.NewEncoder(paced{w}).Encode(document) // Only a client that left makes it fail.
}

// piece is how much of a large reply a client must accept before it counts as stalled.
const piece = 64 << 10

// paced cuts off a client that stops reading, which would keep a large reply in memory.
type paced struct{ w http.ResponseWriter }

func (p paced) Write(data []byte) (written int, err error) {
	if len(data) < piece {
		return p.w.Write(data)
	}
	control := http.NewResponseController(p.w)
	for part := range slices.Chunk(data, piece) {
		_ = control.SetWriteDeadline(time.Now().Add(stalled)) // Only a recorder has none.
		n, err := p.w.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// writeParts sends a body with its length, so that a client can make room for it at once.
func writeParts(w http.ResponseWriter, parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > smallBody { // net/http measures the smallest itself.
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	for _, part := range parts {
		_, _ = paced{w}.Write(part) // Only a client that left makes it fail.
	}
}

// writeValue gives a bare value: JSON, or a picture as it is, unless the client
// asked for JSON.
func (q *request) writeValue(value any) {
	header := q.w.Header()
	if blob, ok := value.(wot.Blob); ok && !q.accepts("application/json") {
		// The device chose the type, so a browser must not run it as our page.
		header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Content-Type", blob.MediaType)
		writeParts(q.w, blob.Data)
		return
	}
	header["Content-Type"] = jsonType
	writeParts(q.w, wot.AppendJSON(make([]byte, 0, 128), value))
}
