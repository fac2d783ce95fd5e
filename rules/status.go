package rules

import (
	"time"

	"thingward/wot/chans"
)

const (
	// A round of logging has at most logLines lines, and logRest passes before the next.
	logLines = 20
	logRest  = 10 * time.Second
	// maxDetail bounds text that may quote a device.
	maxDetail = 512
)

// Reason says why a message or a firing came to nothing. A call's outcome is one too:
// refused, failed or unknown.
type Reason string

// The reasons that are a rule's ordinary work.
const (
	When     Reason = "when"
	If       Reason = "if"
	Edge     Reason = "edge"
	For      Reason = "for"
	Cooldown Reason = "cooldown"
	Echo     Reason = "echo"   // a record entry that a rule on the record made
	Repeat   Reason = "repeat" // it has been acted on already
)

// The reasons that are logged.
const (
	Invalid   Reason = "invalid"  // the data does not fit its TD
	Replayed  Reason = "replayed" // retained, latched or queued
	Stale     Reason = "stale"    // its time is missing, unreadable, too old or in the future
	NoReading Reason = "reading"  // a property is unknown
	Error     Reason = "error"    // an expression failed
	Clock     Reason = "clock"    // the wall clock jumped, or is not set
	Full      Reason = "full"
	Late      Reason = "late"
	Halted    Reason = "halted"
	Loop      Reason = "loop"
)

// A cause is a reason with its details. The zero value means that all is well.
type cause struct {
	reason Reason
	detail string
}

func (c cause) any() bool { return c.reason != "" }

// isFalse tells tests that failed from tests that could not be made.
func (c cause) isFalse() bool { return c.reason == When || c.reason == If }

func (c cause) ordinary() bool {
	switch c.reason {
	case When, If, Edge, For, Cooldown, Echo, Repeat:
		return true
	}
	return false
}

// Status says what a rule has done since it was loaded or last changed.
type Status struct {
	Name string `json:"name"`
	// Heard counts messages, Fired firings, and Calls the calls that got through.
	Heard int64 `json:"heard"`
	Fired int64 `json:"fired"`
	Calls int64 `json:"calls"`
	// Waiting counts the firings that are queued or under way.
	Waiting   int              `json:"waiting"`
	Dropped   map[Reason]int64 `json:"dropped"`
	LastFired time.Time        `json:"last_fired,omitzero"`
	// Next is when a cron rule is due.
	Next time.Time `json:"next,omitzero"`
	// LastMiss is the latest drop for an ordinary reason, and LastDrop for any other.
	LastMiss Drop `json:"last_miss,omitzero"`
	LastDrop Drop `json:"last_drop,omitzero"`
}

// A Drop is a message or a firing that came to nothing.
type Drop struct {
	At     time.Time `json:"at"`
	Reason Reason    `json:"reason"`
	Detail string    `json:"detail"`
}

// A tally is guarded by its rule's lock.
type tally struct {
	heard, fired       int64
	dropped            []count
	lastMiss, lastDrop Drop
	// unlogged counts the drops since the last line in the log.
	unlogged int
}

type count struct {
	reason Reason
	drops  int64
}

func (r *rule) drop(why cause) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropLocked(why)
}

func (r *rule) dropLocked(why cause) { r.dropAtLocked(why, time.Now()) }

// dropAtLocked spares a message that many rules turn down a look at the clock for each.
func (r *rule) dropAtLocked(why cause, at time.Time) {
	i := 0
	for i < len(r.dropped) && r.dropped[i].reason != why.reason {
		i++
	}
	if i == len(r.dropped) {
		r.dropped = append(r.dropped, count{reason: why.reason})
	}
	r.dropped[i].drops++
	drop := Drop{at, why.reason, why.detail[:min(len(why.detail), maxDetail)]}
	if why.ordinary() {
		r.lastMiss = drop
		return
	}
	r.lastDrop = drop
	if r.unlogged++; r.unlogged == 1 {
		chans.Signal(r.engine.trouble)
	}
}

// Status describes each rule, in the order of the configuration.
func (e *Engine) Status() []Status {
	list := []Status{}
	for _, r := range *e.rules.Load() {
		list = append(list, r.status())
	}
	return list
}

func (r *rule) status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{
		Name: r.Name, Heard: r.heard, Fired: r.fired, Calls: r.calls.Load(), Waiting: len(r.queue),
		Dropped: map[Reason]int64{}, LastFired: r.lastFired, LastMiss: r.lastMiss, LastDrop: r.lastDrop,
	}
	if r.busy {
		s.Waiting++
	}
	if r.calendar != nil {
		s.Next = r.due
	}
	for _, c := range r.dropped {
		s.Dropped[c.reason] = c.drops
	}
	return s
}

// logDrops writes the log on the rules' behalf, so that one that blocks delays no rule.
func (e *Engine) logDrops() {
	for chans.Await(e.life, e.trouble) {
		troubled := 0
		for _, r := range *e.rules.Load() {
			r.mu.Lock()
			drops, last := r.unlogged, r.lastDrop
			r.unlogged = 0
			r.mu.Unlock()
			if drops == 0 {
				continue
			}
			if troubled++; troubled <= logLines {
				e.log.Warn("a rule did not act", "rule", r.Name, "times", drops, "reason", last.Reason, "detail", last.Detail)
			}
		}
		if troubled > logLines {
			e.log.Warn("further rules did not act; see thingward status", "rules", troubled-logLines)
		}
		chans.Sleep(e.life, logRest)
	}
}
