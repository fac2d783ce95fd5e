package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"thingward/safety"
	"thingward/wot"
)

// readsAtOnce spares a small device when all its properties are asked for.
const readsAtOnce = 4

func (s *Server) read(q *request) {
	if q.accepts(EventStream) {
		s.stream(q, wot.Property, q.r.PathValue("name"))
		return
	}
	call := q.call()
	var err error
	if call.Args, err = s.readArguments(q); err != nil {
		writeProblem(q.w, http.StatusBadRequest, s.kernel.Refuse(call, safety.CodeInput, err.Error()))
		return
	}
	reading, fault := s.kernel.Read(q.ctx, call)
	if fault != nil {
		writeFault(q.w, fault)
		return
	}
	q.writeReading(reading)
}

func (q *request) writeReading(reading safety.Reading) {
	header := q.w.Header()
	header["Cache-Control"] = noStore
	header.Set("Thingward-Age", strconv.FormatFloat(reading.Age, 'f', 3, 64))
	header.Set("Thingward-Live", strconv.FormatBool(reading.Live))
	switch {
	case q.accepts(Envelope):
		// The value may be a camera frame, which encoding/json would scan and copy again.
		value := wot.AppendJSON(nil, reading.Value)
		reading.Value = nil
		others, _ := json.Marshal(reading) // Nothing else in it can fail.
		before, after, _ := bytes.Cut(others, []byte("null"))
		header.Set("Content-Type", Envelope)
		writeParts(q.w, before, value, after)
	case reading.Valid:
		q.writeValue(reading.Value)
	default:
		writeFault(q.w, &safety.Fault{Outcome: safety.Failed, Detail: reading.Problem})
	}
}

func (s *Server) readArguments(q *request) ([]byte, error) {
	if q.r.URL.RawQuery == "" {
		return nil, nil
	}
	var schema *wot.Schema
	if property := s.property(q); property.Read {
		schema = property.Variables
	}
	variables, err := q.variables(schema)
	return wot.AppendJSON(nil, variables), err
}

// variables gives the query's values. One is text where its member of object, which
// may be nil, says so.
func (q *request) variables(object *wot.Schema) (map[string]any, error) {
	query, err := url.ParseQuery(q.r.URL.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the query: %w", err)
	}
	var declared map[string]*wot.Schema
	if object != nil {
		declared = object.Properties
	}
	variables := map[string]any{}
	for name, texts := range query {
		if len(texts) > 1 {
			return nil, fmt.Errorf("the query gives %.64q more than once", name)
		}
		variables[name] = texts[0]
		if schema := declared[name]; schema != nil && schema.Type != "string" {
			if value, err := wot.ParseJSON([]byte(texts[0])); err == nil {
				variables[name] = value
			}
		}
	}
	return variables, nil
}

// readAll gives every property that the caller may read and that has a live,
// valid value. There is no room to say more of the others, so they are left out.
func (s *Server) readAll(q *request) {
	if q.accepts(EventStream) {
		s.streamAll(q, wot.Property)
		return
	}
	view, ok := s.view(q)
	if !ok {
		return
	}
	values := map[string]any{}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for _, property := range view.Properties {
		if !property.Read {
			continue
		}
		reads.Go(func() error {
			if reading, fault := s.kernel.Read(q.ctx, q.callTo(property.Name)); fault == nil && reading.Live && reading.Valid {
				mu.Lock()
				defer mu.Unlock()
				values[property.Name] = reading.Value
			}
			return nil
		})
	}
	_ = reads.Wait() // No read returns an error.
	q.w.Header()["Cache-Control"] = noStore
	q.writeValue(values)
}
