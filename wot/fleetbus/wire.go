// Package fleetbus is what both ends of the fleet bus share: thingagent's topics, our
// additions to its messages, and a connection that is kept up. The MQTT client is
// handed in, so that a front end can use this package without reaching a driver.
package fleetbus

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"thingward/wot"
)

// Scheme is that of a remote Thing's forms: bus://thing/kind/key.
const Scheme = "bus"

// Terms of a form.
const (
	// TermGateway marks a Thingward gateway's forms. It names the Thing under whose
	// topics that gateway reports its presence.
	TermGateway = "thingward:gateway"
	// TermGuarded says that requests need a token.
	TermGuarded = "thingward:guarded"
	// TermStops says that the gateway has a stop for a call, so that it can be held.
	TermStops = "thingward:stops"
	// TermVariables is the schema of a read's or a write's URI variables, as an object. A
	// read has them as its payload, and a write as members beside those of its value.
	TermVariables = "thingward:variables"
)

// A Thingward gateway serves these as further actions of each Thing. They fit
// thingagent's topics, whose gateways do not subscribe to them.
const (
	Stop      = "thingward__stop"
	Resume    = "thingward__resume"
	Release   = "thingward__release"
	Keepalive = "thingward__keepalive"
	// Follow and Cancel take the Correlation Data of an earlier request as their payload.
	// With none, they are about all that their [Holder] has open.
	Follow = "thingward__follow"
	Cancel = "thingward__cancel"
)

// User properties. Only the first is thingagent's, and its peers ignore the others.
const (
	Authorization = "authorization"

	// Peer marks a Thingward caller's requests, and what is sent for it: there a
	// string is quoted like any other JSON value.
	Peer = "thingward"
	// Within is the seconds for which a request is good, and Deadline the same on the
	// gateway's own [Clock].
	Within   = "thingward-within"
	Deadline = "thingward-deadline"

	// Holder tells one of a host's callers from all others that use the same token. What it
	// has open is stopped once [Abandoned].
	Holder = "thingward-holder"
	// Held narrows a holder's [Cancel] to the call of this name, whose hold has ended. It has a
	// [Follow] wait a moment for that call's stop, and Ended then says why that began. Cut
	// marks a stop that neither its lease nor its own caller brought about.
	Held  = "thingward-held"
	Ended = "thingward-ended"
	Cut   = "thingward-cut"
	// Renewal marks a lease's repeat, which must not start a machine that has been stopped.
	Renewal = "thingward-renewal"

	// Now is the gateway's [Clock] as it replies.
	Now = "thingward-now"

	Outcome    = "thingward-outcome"
	Code       = "thingward-code"
	Detail     = "thingward-detail"
	CallID     = "thingward-id"
	RetryAfter = "thingward-retry-after"
	// Open marks a call whose stop is still to run at the gateway.
	Open = "thingward-open"
	// State is that of a long action.
	State = "thingward-state"

	// Age is a reading's, in seconds. Replayed marks one of unknown age, and Invalid
	// says why one does not fit its TD.
	Age      = "thingward-age"
	Replayed = "thingward-replayed"
	Invalid  = "thingward-invalid"
	// Source, on a stream, replaces a reading by news of where they come from.
	Source = "thingward-source"
)

// The values of [Peer] that ask for more than an answer.
const (
	WillFollow  = "follow"
	Unsubscribe = "unsubscribe"
)

// The values of [Source].
const (
	SourceUp    = "up"
	SourceDown  = "down"
	SourceEnded = "ended"
)

// What follows a request's topic in those of its answers.
const (
	ReplySuffix  = "/reply"
	StreamSuffix = "/stream"
)

// A Property is an MQTT 5 user property.
type Property struct{ Key, Value string }

// A Message is one publication, at QoS 1.
type Message struct {
	Topic   string
	Payload []byte
	// Retain, on a message that we hear, means that the broker had it stored.
	Retain bool
	// Expiry is how many more seconds the broker may keep it. Zero is for ever.
	Expiry        uint32
	ResponseTopic string
	Correlation   []byte
	Properties    []Property
	// Urgent keeps it from waiting behind other publications.
	Urgent bool

	// At is when it arrived. Delayed marks one that a stalled link held up, and
	// TooLarge one whose payload was dropped.
	At                time.Time
	Delayed, TooLarge bool
}

// Get returns a property, or "".
func (m *Message) Get(key string) string {
	for _, p := range m.Properties {
		if p.Key == key {
			return p.Value
		}
	}
	return ""
}

// Set adds a property unless its value is empty. Brokers hang up on control
// characters, so those become spaces.
func (m *Message) Set(key, value string) {
	const longest = 16 << 10
	if value = value[:min(len(value), longest)]; value != "" {
		m.Properties = append(m.Properties, Property{key, strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return ' '
		}, value)})
	}
}

// SetSeconds adds a duration, if it is positive.
func (m *Message) SetSeconds(key string, seconds float64) {
	if seconds > 0 {
		m.Set(key, strconv.FormatFloat(seconds, 'f', 6, 64))
	}
}

// Duration returns a property that is given in seconds, or zero.
func (m *Message) Duration(key string) time.Duration {
	d, _ := time.ParseDuration(m.Get(key) + "s")
	return max(d, 0)
}

// ValidLevel reports whether text can be one level of a topic.
func ValidLevel(text string) bool {
	return text != "" && len(text) <= 256 && utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsPrint(r) || strings.ContainsRune(" /+#?", r)
	})
}

// ValidUser reports whether a login can end a request's topic.
func ValidUser(user string) bool { return ValidLevel(user) && "/"+user != ReplySuffix }

// Ops lists the operations that the bus carries.
func Ops() []wot.Op {
	return []wot.Op{wot.OpInvoke, wot.OpRead, wot.OpWrite, wot.OpObserve, wot.OpSubscribe}
}

// Streams reports whether op is answered by a stream.
func Streams(op wot.Op) bool { return op == wot.OpObserve || op == wot.OpSubscribe }

// A Route is where a request goes. With no User it is on an unguarded gateway. Any
// part may be + to make a filter.
type Route struct {
	Thing, Key string
	Op         wot.Op
	User       string
}

// Topic returns the request's topic.
func (r Route) Topic(prefix string) string {
	kind, verb := "props", ""
	switch r.Op {
	case wot.OpInvoke:
		kind = "actions"
	case wot.OpSubscribe:
		kind, verb = "events", "/subscribe"
	default:
		verb = "/" + strings.TrimSuffix(string(r.Op), "property")
	}
	topic := prefix + "/" + r.Thing + "/" + kind + "/" + r.Key
	if r.User == "" {
		return topic
	}
	return topic + verb + "/" + r.User
}

// TDTopic is where a Thing's description is retained.
func TDTopic(prefix, thing string) string { return prefix + "/" + thing + "/td" }

// Level returns the level of a topic that stands this many after the prefix, or "".
func Level(prefix, topic string, index int) (level string) {
	rest := strings.TrimPrefix(topic, prefix+"/")
	for range index + 1 {
		level, rest, _ = strings.Cut(rest, "/")
	}
	return level
}

// Heartbeat is how often a gateway reports its presence, and a host that it still wants
// what it has open there. The gateway stops that once it is Abandoned.
const (
	Heartbeat = 2 * time.Second
	Abandoned = 5 * Heartbeat
)

// PresenceTopic is where a gateway's [Presence] is retained. It passes for an event,
// so that thingagent's ACL admits it.
func PresenceTopic(prefix, gateway string) string {
	return Route{Thing: gateway, Key: "thingward__presence", Op: wot.OpSubscribe}.Topic(prefix)
}

// Presence is a gateway's heartbeat, or with Up false its last will.
type Presence struct {
	Up bool `json:"up"`
	// Guarded says that requests need a token.
	Guarded bool `json:"guarded"`
	Clock
}

// A Clock is a reading of the time since a gateway connected. A deadline on it holds
// whatever the hosts' wall clocks say, and however long the request was held up.
type Clock struct {
	// Epoch names the connection.
	Epoch   string        `json:"epoch"`
	Elapsed time.Duration `json:"elapsed_ns"`
}

func (c Clock) String() string { return c.Epoch + " " + strconv.FormatInt(int64(c.Elapsed), 10) }

// ParseClock undoes String. Anything else has no Epoch.
func ParseClock(text string) Clock {
	epoch, digits, _ := strings.Cut(text, " ")
	elapsed, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return Clock{}
	}
	return Clock{epoch, time.Duration(elapsed)}
}
