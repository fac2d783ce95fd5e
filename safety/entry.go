package safety

import (
	"encoding/json"
	"strings"

	"thingward/safety/record"
	"thingward/wot"
)

func (c *call) entry(kind record.Kind) record.Entry {
	e := record.Entry{Kind: kind, Call: c.name, Caller: c.Caller, Via: c.Via, Target: c.Target, Hold: c.Hold,
		Correlation: clip(c.Correlation, maxCorrelation), Fingerprint: c.fingerprint}
	if kind != record.Outcome {
		e.Within, e.Session, e.Note = c.Within, clip(c.Session, maxName), clip(c.Note, maxDetail)
	}
	if c.grant != nil {
		e.Target = c.grant.name
	}
	return e
}

// refused records a refusal, and returns it as the call's result.
func (k *Kernel) refused(c *call, fault *Fault) Result {
	e := c.entry(record.Refusal)
	e.Outcome, e.Code, e.Detail = string(fault.Outcome), string(fault.Code), fault.Detail
	e.Readings, e.Approvals = c.evidence.recorded, c.approvals
	if e.Args = recorded(c.given); e.Args == nil && len(c.Args) > 0 {
		// What is malformed or large is kept as text, cut short.
		e.Args = wot.AppendJSON(nil, map[string]any{unparsedArgs: clip(string(c.Args[:min(len(c.Args), maxName+1)]), maxName)})
	}
	k.appendChatter(&e)
	result := fault.Result()
	result.ID = c.name
	return result
}

// unparsedArgs is the only member of a refusal's arguments where the record could
// not keep them.
const unparsedArgs = "$text"

// Refuse records a refusal that a front end made before it had a call to make, such
// as that of an unknown token.
func (k *Kernel) Refuse(request Call, code Code, detail string) Result {
	c := k.intake.take(request).mint()
	defer k.intake.giveBack(c)
	return k.refused(c, refuse(code, "%s", detail))
}

// recorded gives a value as the record keeps it, or nil if it is absent or large.
func recorded(value any) json.RawMessage {
	if value == nil || !fits(value, maxRecorded) {
		return nil
	}
	if encoded := wot.AppendJSON(make([]byte, 0, 64), value); len(encoded) <= maxRecorded {
		return encoded
	}
	return nil
}

// fits tells a camera frame from a small value without encoding it.
func fits(value any, room int) bool { return roomAfter(value, room) >= 0 }

func roomAfter(value any, room int) int {
	switch v := value.(type) {
	case string:
		return room - len(v)
	case []byte:
		return room - len(v)
	case wot.Blob:
		return room - len(v.Data)
	case []any:
		for i := 0; i < len(v) && room >= 0; i++ {
			room = roomAfter(v[i], room)
		}
	case map[string]any:
		for name, member := range v {
			if room = roomAfter(member, room-len(name)); room < 0 {
				break
			}
		}
	}
	return room - 1
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
