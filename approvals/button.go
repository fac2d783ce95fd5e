package approvals

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"thingward/safety"
	"thingward/wot"
)

const (
	// settling is how long a contact must have been open for a closing to be a press,
	// and not the bounce of the press or the release before.
	settling = 25 * time.Millisecond
	// repeating is how far apart two clicks must be, from a source that reports no
	// releases. Closer ones are one press, repeating.
	repeating = 500 * time.Millisecond
	// maxSkew is how far ahead of ours a device's clock may be.
	maxSkew = 2 * time.Second
)

// A button turns an input's messages into presses. Desk.mu guards it.
type button struct {
	link
	press, release safety.When
	rule           *Rule
	// anyMessage is set where a message that is no press does no harm as one, and for
	// thingagent's rules, which fire on all that their when lets through.
	anyMessage bool
	// timeApart is set where tw:path leaves a message's time out of its data.
	timeApart bool
	// level is set for a property, which says whether the button is down. One that has
	// not said so counts as stuck.
	level bool
	// releases is set once the source is known to report releases.
	releases bool

	down bool
	// began is when the latest press began, through any bounce, or zero if that is not known.
	began time.Time
	// closed is when the contact last closed, opened when it last opened, and heard
	// when it was last said to be closed.
	closed, opened, heard time.Time
}

// A link is the state of one subscription.
type link struct {
	name string
	// upSince is zero while it is down.
	upSince time.Time
}

// steady reports whether the link had been up for a while at some time. What a device
// sends as it is subscribed to is not news, however it is marked.
func (l *link) steady(at time.Time) bool {
	return !l.upSince.IsZero() && at.Sub(l.upSince) >= leastArm
}

func newButton(input *Input, feed safety.Feed, rule *Rule, role role) *button {
	level := feed.Kind == wot.Property
	return &button{
		name: feed.Target(), press: input.When, release: input.When.Opposite(), rule: rule,
		anyMessage: role == roleNo || rule != nil, level: level, releases: level, down: level,
		timeApart: slices.ContainsFunc(feed.Forms, leavesTimeOut),
	}
}

func leavesTimeOut(form *wot.Form) bool {
	path := form.Text("tw:path")
	return path != "" && !strings.HasPrefix(form.Text("tw:time"), path+".")
}

// forget is for when messages may have been missed.
func (b *button) forget() { b.began, b.down = time.Time{}, b.down || b.level }

// pressedSince reports whether the button is down, by a press that began no earlier.
func (b *button) pressedSince(earliest time.Time) bool {
	return b != nil && b.down && !b.began.IsZero() && !b.began.Before(earliest)
}

// hear takes in a message, and reports whether it begins a press.
func (b *button) hear(r safety.Reading) bool {
	pressed, released := b.classify(r)
	switch {
	case !r.Valid || pressed && r.Replayed:
		b.forget()
	case pressed:
		return b.hearPress(r)
	case released:
		if b.down || b.opened.IsZero() {
			b.opened = r.Received
		}
		b.down, b.releases = false, b.releases || !r.Replayed
	}
	return false
}

func (b *button) hearPress(r safety.Reading) (fresh bool) {
	if b.down {
		fresh = !b.releases && r.Received.Sub(b.heard) >= repeating
	} else {
		fresh, b.closed = r.Received.Sub(b.opened) >= settling, r.Received
	}
	b.down, b.heard = true, r.Received
	if !fresh {
		return false
	}
	if b.began = b.date(r); !b.steady(b.began) {
		b.began = time.Time{}
	}
	return !b.began.IsZero()
}

func (b *button) classify(r safety.Reading) (pressed, released bool) {
	data := r.Value
	switch {
	case len(b.press) == 0:
		released = saysOff(data)
		return !released && (b.anyMessage || saysOn(data, !r.Stamp.IsZero() && !b.timeApart)), released
	case b.press.Matches(data):
		return true, false
	}
	// An event's other messages may be those of other buttons.
	return false, b.level || b.release != nil && b.release.Matches(data)
}

// saysOff keeps a release from counting as a press where no "when" tells them apart.
func saysOff(data any) bool {
	members, _ := data.(map[string]any)
	for _, member := range members {
		if member == false {
			return true
		}
	}
	return data == false || data == 0.0
}

// saysOn keeps the likes of a battery report or "release" from counting as a press where
// there is no "when". One member of a stamped message is its time.
func saysOn(data any, stamped bool) bool {
	switch data := data.(type) {
	case string:
		return data == ""
	case []any:
		return false
	case map[string]any:
		others := 0
		for _, member := range data {
			if member != true && member != 1.0 {
				others++
			}
		}
		if stamped {
			return data["pressed"] == true || len(data) <= 2 && others <= 1
		}
		return data["pressed"] == true || len(data) <= 1 && others == 0
	}
	return true
}

// date returns when a message's press happened, or zero if it is too old or undated
// for its rule.
func (b *button) date(r safety.Reading) time.Time {
	happened := happened(r)
	if b.rule == nil || b.rule.MaxAge == 0 || b.rule.Time == "$received" {
		return happened
	}
	written, _ := wot.Lookup(r.Value, cmp.Or(b.rule.Time, "at"))
	stamp, err := wot.ParseTime(written)
	lag := r.Received.Round(0).Sub(stamp)
	if err != nil || lag > b.rule.MaxAge.Duration() || lag < -maxSkew {
		return time.Time{}
	}
	return earlier(happened, r.Received.Add(-lag))
}

// happened is a message's arrival, or its own time if that is earlier.
func happened(r safety.Reading) time.Time {
	if r.Stamp.IsZero() {
		return r.Received
	}
	const longest = 24 * time.Hour // Beyond any question, and well within a Duration.
	return earlier(r.Received, time.Now().Add(-time.Duration(min(r.Age, longest.Seconds())*float64(time.Second))))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
