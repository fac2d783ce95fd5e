package jsonc

import (
	"slices"

	"encoding/json/jsontext"
	"github.com/tidwall/gjson"
)

const (
	// maxShared bounds the parts that a Sharer remembers.
	maxShared = 4096
	// largestShared bounds a file whose parts are shared, since each byte is
	// scanned once for every level that it is nested in.
	largestShared = 64 << 10
)

// A Sharer parses files that are much alike, such as those of many devices of one
// make. Parts with the same text are parsed once and are then one value, so nobody
// may change what it returns. The zero value is ready, for one goroutine at a time.
type Sharer struct {
	known map[string]any // by text
}

// Parse gives what the function [Parse] would.
func (s *Sharer) Parse(file string, data []byte) (value any, root Place, problems Problems) {
	value, root, problems, _ = parse(file, data, s.parsePlain)
	return value, root, problems
}

func (s *Sharer) parsePlain(text []byte) (any, error) {
	if len(text) > largestShared || !jsontext.Value(text).IsValid() {
		return ParseStrict(text)
	}
	if s.known == nil {
		s.known = map[string]any{}
	} else if len(s.known) > maxShared {
		clear(s.known)
	}
	return s.build(gjson.ParseBytes(text))
}

func (s *Sharer) share(part gjson.Result) (value any, err error) {
	value, known := s.known[part.Raw]
	if !known {
		if value, err = s.build(part); err == nil {
			s.known[part.Raw] = value
		}
	}
	return value, err
}

// build takes a part of valid JSON. What it returns does not keep the text alive.
func (s *Sharer) build(part gjson.Result) (any, error) {
	switch {
	case part.IsObject():
		object := map[string]any{}
		for key, member := range part.ForEach {
			name, _ := s.share(key) // A valid string always parses.
			value, err := s.share(member)
			if err != nil {
				return nil, err
			}
			object[name.(string)] = value
		}
		return object, nil
	case part.IsArray():
		list := []any{}
		for _, item := range part.ForEach {
			value, err := s.share(item)
			if err != nil {
				return nil, err
			}
			list = append(list, value)
		}
		return slices.Clip(list), nil
	}
	return ParseStrict([]byte(part.Raw))
}
