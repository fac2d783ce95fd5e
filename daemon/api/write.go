package api

import (
	"maps"
	"slices"
	"strings"

	"thingward/safety"
	"thingward/wot"
)

// write takes what a WoT client sends: the bare value, with URI variables in the query.
func (s *Server) write(q *request) {
	call, property := q.callTo(q.r.PathValue("name")+wot.Separator+"set"), s.property(q)
	var err error
	if call.Args, err = q.body(); err == nil && property.Call != "" { // Without a grant, the kernel says only that.
		call.Args, err = q.writeArguments(property.Affordance, call.Args)
	}
	s.send(q, call, err)
}

func (q *request) writeArguments(property *wot.Affordance, body []byte) ([]byte, error) {
	variables, err := q.variables(property.Arguments)
	if err != nil {
		return nil, err
	}
	return property.JoinWrite(body, variables)
}

// property returns the one in the path, or the zero Access if the caller has no grant on it.
func (s *Server) property(q *request) safety.Access {
	view, _ := s.kernel.Policy().ViewOf(q.caller, q.r.PathValue("thing"))
	for _, property := range view.Properties {
		if property.Name == q.r.PathValue("name") {
			return property
		}
	}
	return safety.Access{}
}

// withQuery makes href a template of these variables.
func withQuery(href string, variables object) string {
	if len(variables) == 0 {
		return href
	}
	return href + "{?" + strings.Join(slices.Sorted(maps.Keys(variables)), ",") + "}"
}
