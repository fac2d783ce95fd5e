package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	// longestError bounds an error's text, in bytes.
	longestError = 400
	// keyPiece is how much of a key is enough to count as the key.
	keyPiece = 8
)

// complaint makes an error from a server's JSON error document, in any of the
// providers' shapes. A body that is not JSON, such as a proxy's page, adds nothing.
func complaint(what string, body []byte) error {
	var message string
	for _, path := range []string{"error.message", "error", "message", "detail"} {
		if found := gjson.GetBytes(body, path); found.Type == gjson.String {
			message = found.Str
			break
		}
	}
	if message == "" {
		return errors.New(what)
	}
	// No provider has a code for this that the others share.
	text := strings.ToLower(message + " " + gjson.GetBytes(body, "error.code").Str)
	if slices.ContainsFunc([]string{
		"context_length_exceeded", "context length", "context window", "context size", "context limit",
		"prompt is too long", "prompt too long", "exceeds the maximum number of tokens",
	}, func(sign string) bool { return strings.Contains(text, sign) }) {
		return fmt.Errorf("%w: %s", ErrTooLong, message)
	}
	return fmt.Errorf("%s: %s", what, message)
}

var errDeclined = errors.New("the model declined")

// errStaleThinking is for a request whose thinking the server will not take back.
var errStaleThinking = errors.New("its earlier thinking was refused")

// rejectsThinking knows that refusal by its words, anywhere in the body: it has no
// code, and a router wraps it in an error of its own.
func rejectsThinking(body []byte) bool {
	text := strings.ToLower(string(body))
	return strings.Contains(text, "signature") && (strings.Contains(text, "thinking") || strings.Contains(text, "thought")) ||
		strings.Contains(text, "`redacted_thinking` blocks")
}

// cleanError wraps only causes that hold no text of a server's.
type cleanError struct {
	text  string
	cause error
}

func (e cleanError) Error() string { return e.text }
func (e cleanError) Unwrap() error { return e.cause }

// failure is the one way out for a server's errors. It makes them one short,
// printable line that names the model and holds no key.
func (s *server) failure(err error, key string) error {
	var line strings.Builder
	line.WriteString(s.name + ":")
	for word := range strings.FieldsFuncSeq(err.Error(), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		if showsKey(word, key) {
			word = "[key]"
		}
		line.WriteString(" " + word)
		if line.Len() > longestError {
			break
		}
	}
	clean := cleanError{text: line.String()}
	if len(clean.text) > longestError {
		clean.text = strings.ToValidUTF8(clean.text[:longestError], "") + "..."
	}
	for _, cause := range []error{ErrTooLong, errStaleThinking, errDeclined, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, cause) {
			clean.cause = cause
		}
	}
	return clean
}

// showsKey reports whether a word holds the key or a telling piece of it.
func showsKey(word, key string) bool {
	if len(key) < keyPiece {
		// So short a key is part of many an innocent word.
		parts := strings.FieldsFunc(word, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(key, r)
		})
		return slices.Contains(parts, key)
	}
	for i := range len(key) - keyPiece + 1 {
		if strings.Contains(word, key[i:i+keyPiece]) {
			return true
		}
	}
	return false
}
