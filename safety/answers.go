package safety

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"hash/maphash"
	"strings"
	"time"
)

const (
	// A caller's correlation ids are remembered for this long, up to this many.
	correlationAge   = 24 * time.Hour
	correlationCount = 10_000
)

// An answer is what a call with a correlation id was told.
type answer struct {
	Correlation string          `json:"correlation"`
	Fingerprint string          `json:"fingerprint"`
	At          time.Duration   `json:"at"`
	Call        string          `json:"call"`
	Outcome     Outcome         `json:"outcome"`
	Code        Code            `json:"code,omitempty"`
	Detail      string          `json:"detail,omitempty"`
	Output      json.RawMessage `json:"output,omitempty"`
	Running     bool            `json:"running,omitempty"`
}

// answers are one caller's.
type answers struct {
	// Oldest lists the answers in order of arrival.
	Oldest []packedAnswer `json:"oldest"`
	// marks and checks have a byte each of every answer's hashed id. Searching these takes
	// under a microsecond, and a map would take half as much memory again as the answers.
	marks, checks []byte
}

var markSeed = maphash.MakeSeed()

func hashID(correlation string) (mark, check byte) {
	hash := maphash.String(markSeed, correlation)
	return byte(hash), byte(hash >> 8)
}

func (a *answers) index(correlation string) {
	mark, check := hashID(correlation)
	a.marks, a.checks = append(a.marks, mark), append(a.checks, check)
}

func (a *answers) reindex() {
	for _, one := range a.Oldest {
		a.index(one.correlation())
	}
}

// find returns the place of an id's answer, or -1.
func (a *answers) find(correlation string) int {
	mark, check := hashID(correlation)
	for i := 0; ; i++ {
		skipped := bytes.IndexByte(a.marks[i:], mark)
		if skipped < 0 {
			return -1
		}
		if i += skipped; a.checks[i] == check && a.Oldest[i].correlation() == correlation {
			return i
		}
	}
}

// put adds an answer, or replaces the one for its id.
func (a *answers) put(latest *answer) {
	if i := a.find(latest.Correlation); i >= 0 {
		a.Oldest[i] = latest.pack()
	} else {
		a.Oldest = append(a.Oldest, latest.pack())
		a.index(latest.Correlation)
	}
	a.forget(latest.At)
}

func (a *answers) forget(now time.Duration) {
	for len(a.Oldest) > 0 {
		if len(a.Oldest) <= correlationCount && now-a.Oldest[0].at() <= correlationAge {
			return
		}
		a.Oldest[0] = ""
		a.Oldest, a.marks, a.checks = a.Oldest[1:], a.marks[1:], a.checks[1:]
	}
}

// to returns the answer for an id, or nil.
func (a *answers) to(correlation string) *answer {
	if a != nil {
		if i := a.find(correlation); i >= 0 {
			return new(a.Oldest[i].unpack())
		}
	}
	return nil
}

// A packedAnswer is an [answer] in a quarter of the memory, for these are most of a busy
// gateway's heap. Each text follows a number: twice its length, plus one if it stands
// for its own hex digits. It never changes, so a checkpoint is written without the lock.
type packedAnswer string

func (a *answer) pack() packedAnswer {
	b := binary.AppendUvarint(make([]byte, 0, 256), uint64(a.At))
	b = appendID(appendID(appendID(b, a.Correlation), a.Fingerprint), a.Call)
	b = appendText(appendText(appendText(b, a.Outcome), a.Code), a.Detail)
	if b = appendText(b, a.Output); a.Running {
		b = append(b, 1)
	}
	return packedAnswer(b)
}

func appendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, 2*uint64(len(text))), text...)
}

func appendID(b []byte, id string) []byte {
	packed, err := hex.AppendDecode(binary.AppendUvarint(b, uint64(len(id))+1), []byte(id))
	if err != nil || id != strings.ToLower(id) {
		return appendText(b, id)
	}
	return packed
}

func (p *packedAnswer) takeNumber() uint64 {
	number, size := binary.Uvarint([]byte((*p)[:min(len(*p), binary.MaxVarintLen64)]))
	*p = (*p)[size:]
	return number
}

func (p *packedAnswer) takeText() (text string) {
	number := p.takeNumber()
	if text, *p = string((*p)[:number/2]), (*p)[number/2:]; number%2 == 1 {
		return hex.EncodeToString([]byte(text))
	}
	return text
}

func (p packedAnswer) at() time.Duration { return time.Duration(p.takeNumber()) }

func (p packedAnswer) correlation() string {
	p.takeNumber()
	return p.takeText()
}

func (p packedAnswer) unpack() (a answer) {
	a.At = time.Duration(p.takeNumber())
	a.Correlation, a.Fingerprint, a.Call = p.takeText(), p.takeText(), p.takeText()
	a.Outcome, a.Code, a.Detail = Outcome(p.takeText()), Code(p.takeText()), p.takeText()
	if output := p.takeText(); output != "" {
		a.Output = json.RawMessage(output)
	}
	a.Running = p != ""
	return a
}

func (p packedAnswer) MarshalJSONTo(out *jsontext.Encoder) error {
	return jsonv2.MarshalEncode(out, new(p.unpack()))
}

func (p *packedAnswer) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	var a answer
	err := jsonv2.UnmarshalDecode(in, &a)
	*p = a.pack()
	return err
}
