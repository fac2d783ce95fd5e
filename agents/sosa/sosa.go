// Package sosa shows the record as thingagent's trace: JSON-LD in the terms of
// SOSA, PROV and schema.org.
package sosa

import (
	"crypto/sha1"
	"encoding/json"
	"net/url"
	"strings"
	"time"
	"uuid"

	"thingward/safety"
	"thingward/safety/tools"
	"thingward/wot"
)

type object = map[string]any

var prefixes = object{
	"sosa": "http://www.w3.org/ns/sosa/", "prov": "http://www.w3.org/ns/prov#", "schema": "http://schema.org/",
	"dct": "http://purl.org/dc/terms/", "dcat": "http://www.w3.org/ns/dcat#",
}

// A Fleet holds Things by name. A record of a Thing that it lacks has only that name.
type Fleet map[string]*wot.Thing

// NewFleet indexes Things.
func NewFleet(things []*wot.Thing) Fleet {
	fleet := make(Fleet, len(things))
	for _, thing := range things {
		fleet[thing.Name] = thing
	}
	return fleet
}

// A Fact is a read or a call, and what came of it.
type Fact struct {
	Read           bool
	Caller, Target string
	// Client is set if the caller is not an agent.
	Client bool
	// Subject is set if it is a token's, at a gateway.
	Subject bool
	// Value is what was read, or a call's arguments.
	Value json.RawMessage
	// Goal is the id of the call, if it became a long action.
	Goal string
	// Outcome is empty while a long action runs.
	Outcome        safety.Outcome
	Detail         string
	Started, Ended time.Time
}

// Time writes a time as thingagent does.
func Time(at time.Time) string { return at.UTC().Format("2006-01-02T15:04:05.000000+00:00") }

// Kind gives the names of a call's types.
func Kind(outcome safety.Outcome) []any {
	if outcome == safety.Refused {
		return []any{"schema:Action", "prov:Activity"}
	}
	return []any{"sosa:Actuation", "schema:Action"}
}

// Status gives a call's schema:actionStatus. There is none for an outcome that is not known.
func Status(outcome safety.Outcome) string {
	switch outcome {
	case safety.Confirmed, safety.Sent:
		return "schema:CompletedActionStatus"
	case safety.Refused, safety.Failed:
		return "schema:FailedActionStatus"
	}
	return ""
}

// Record gives a fact as a JSON-LD record.
func (f Fleet) Record(fact Fact) map[string]any {
	thing, name, _ := strings.Cut(fact.Target, wot.Separator)
	r := object{"sosa:hasFeatureOfInterest": thing}
	put := func(term, text string) {
		if text != "" {
			r[term] = text
		}
	}
	if known := f[thing]; known != nil {
		put("sosa:hasFeatureOfInterest", known.ID)
	}
	if fact.Outcome == safety.Refused {
		r["prov:endedAtTime"] = Time(fact.Ended)
	} else {
		r["sosa:phenomenonTime"], r["sosa:resultTime"] = Time(fact.Started), Time(fact.Ended)
		put("sosa:usedProcedure", procedure(f[thing], name, fact.Read))
	}
	if value, _ := wot.ParseJSON(fact.Value); value != nil { // A large value is not kept.
		r["sosa:hasSimpleResult"] = value
	}
	if fact.Read {
		r["@type"], r["sosa:observedProperty"] = "sosa:Observation", name
	} else {
		role := "agent"
		if fact.Client {
			role = "client"
		}
		r["@type"], r["sosa:actsOnProperty"] = Kind(fact.Outcome), name
		if r["prov:wasAssociatedWith"] = "urn:thingagent:" + role + ":" + fact.Caller; fact.Subject {
			r["prov:wasAssociatedWith"] = fact.Caller
		}
		if put("dcat:accessURL", goalURL(fact.Goal)); f[thing] != nil && f[thing].ID != "" {
			r["schema:instrument"] = instrument(f[thing])
		}
		put("schema:actionStatus", Status(fact.Outcome))
		if put("dct:description", fact.Detail); fact.Outcome == safety.Sent || fact.Outcome == safety.Unknown {
			r["dct:description"] = strings.TrimSuffix(string(fact.Outcome)+": "+fact.Detail, ": ")
		}
	}
	r["@id"] = contentID(r)
	r["@context"] = prefixes
	return r
}

// instrument names the TD that a call was judged against.
func instrument(thing *wot.Thing) object {
	td := object{"@type": "schema:CreativeWork", "@id": thing.ID}
	tools.Put(td, "schema:version", thing.Version)
	return td
}

// goalURL spells a call's id as a UUID, which is also the id of its goal in ROS.
func goalURL(call string) string {
	id, err := uuid.Parse(call)
	if err != nil {
		return ""
	}
	return "urn:uuid:" + id.String()
}

// procedure is the affordance's address, less the parts that could hold a secret.
func procedure(thing *wot.Thing, name string, read bool) string {
	if thing == nil {
		return ""
	}
	affordance := thing.Find(wot.Action, name)
	if read || affordance == nil {
		affordance = thing.Find(wot.Property, name)
	}
	if affordance == nil || len(affordance.Forms) == 0 {
		return ""
	}
	href, _, _ := strings.Cut(affordance.Forms[0].Href, "{")
	address, err := url.Parse(href)
	if err != nil {
		return ""
	}
	address.User, address.RawQuery = nil, ""
	return address.String()
}

// contentID is a UUID of version 5 in the namespace of URLs, as RFC 9562 defines it.
func contentID(r object) string {
	const namespace = "\x6b\xa7\xb8\x11\x9d\xad\x11\xd1\x80\xb4\x00\xc0\x4f\xd4\x30\xc8"
	id := sha1.Sum(wot.AppendJSON([]byte(namespace), r))
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80
	return "urn:uuid:" + uuid.UUID(id[:16]).String()
}

// OutcomeOf gives the outcome that a long action's state amounts to.
func OutcomeOf(state wot.ActionState) safety.Outcome {
	switch state {
	case wot.ActionCompleted:
		return safety.Confirmed
	case wot.ActionFailed, wot.ActionCancelled:
		return safety.Failed
	}
	return safety.Unknown
}
