package safety

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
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
	// Oldest lists the answers in order of arrival; dropped came before them.
	Oldest  []packedAnswer `json:"oldest"`
	dropped int
	index   map[string]int
}

func (a *answers) reindex() {
	a.index = make(map[string]int, len(a.Oldest))
	for i, one := range a.Oldest {
		_, correlation, _ := one.head()
		a.index[correlation] = a.dropped + i
	}
}

// put adds an answer, or replaces the one for its id.
func (a *answers) put(latest *answer) {
	packed := latest.pack()
	_, correlation, _ := packed.head() // As a key it shares the answer's bytes.
	i, known := a.index[correlation]
	if known {
		delete(a.index, correlation) // That key would keep the earlier answer's.
		a.Oldest[i-a.dropped] = packed
	} else {
		i, a.Oldest = a.dropped+len(a.Oldest), append(a.Oldest, packed)
	}
	a.index[correlation] = i
	a.forget(latest.At)
}

func (a *answers) forget(now time.Duration) {
	for len(a.Oldest) > 0 {
		at, correlation, _ := a.Oldest[0].head()
		if len(a.Oldest) <= correlationCount && now-at <= correlationAge {
			return
		}
		delete(a.index, correlation)
		a.Oldest[0] = ""
		a.Oldest, a.dropped = a.Oldest[1:], a.dropped+1
	}
}

// to returns the answer for an id, or nil.
func (a *answers) to(correlation string) *answer {
	if a != nil {
		if i, known := a.index[correlation]; known {
			return new(a.Oldest[i-a.dropped].unpack())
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
	b = appendText(b, a.Correlation)
	b = appendID(appendID(b, a.Fingerprint), a.Call)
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

func (p packedAnswer) head() (at time.Duration, correlation string, rest packedAnswer) {
	at = time.Duration(p.takeNumber())
	correlation = p.takeText()
	return at, correlation, p
}

func (p packedAnswer) unpack() (a answer) {
	a.At, a.Correlation, p = p.head()
	a.Fingerprint, a.Call = p.takeText(), p.takeText()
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
