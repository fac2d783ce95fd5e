package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"thingward/daemon/config"
)

// plain spells out whatever could steer a terminal, break a line or reorder
// one. It uses JSON's escapes, so JSON stays JSON. All output goes through it.
func plain(text string) string {
	if printable(text) {
		return text
	}
	var safe strings.Builder
	for _, r := range text { // A byte that is not UTF-8 becomes U+FFFD.
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// printable reports whether text is all printable ASCII.
func printable[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func line(w io.Writer, format string, args ...any) error {
	_, err := io.WriteString(w, plain(fmt.Sprintf(format, args...))+"\n")
	return err
}

// say prints a line of the result.
func (a *app) say(format string, args ...any) error { return line(a.out, format, args...) }

// sayJSON prints one line of JSON, which may be too large to copy without need.
func (a *app) sayJSON(document []byte) error {
	if !printable(document) {
		return a.say("%s", document)
	}
	if _, err := a.out.Write(document); err != nil {
		return err
	}
	return a.say("")
}

// note prints a line beside the result.
func (a *app) note(format string, args ...any) { _ = line(a.err, format, args...) }

func (a *app) complain(err error) {
	if problems, ok := errors.AsType[config.Problems](err); ok {
		for _, problem := range problems {
			a.note("%v", problem)
		}
		return
	}
	a.note("thingward: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
}

// compact gives a value as one line of JSON.
func compact(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Everything that we print came from JSON or has tags for it.
	return strings.TrimSuffix(text.String(), "\n")
}

// show prints data as JSON, or has describe write it for people.
func (a *app) show(data any, describe func(*table)) error {
	if a.json {
		return a.say("%s", compact(data))
	}
	t := &table{}
	t.writer = tabwriter.NewWriter(&t.text, 0, 0, 2, ' ', 0)
	describe(t)
	_ = t.writer.Flush() // A Builder takes everything.
	_, err := io.WriteString(a.out, t.text.String())
	return err
}

// A table aligns the cells of neighbouring rows.
type table struct {
	writer *tabwriter.Writer
	text   strings.Builder
}

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = plain(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.writer, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// words joins those that are not empty.
func words(separator string, parts ...string) string {
	var given []string
	for _, part := range parts {
		if part != "" {
			given = append(given, part)
		}
	}
	return strings.Join(given, separator)
}

func when(given bool, text string) string {
	if given {
		return text
	}
	return ""
}

func clock(at time.Time) string { return at.Local().Format(time.DateTime) }

func seconds(s float64) string {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond).String()
}

// brief cuts text to what fits in a cell.
func brief(text string) string {
	const most = 80
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
