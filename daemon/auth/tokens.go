package auth

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"thingward/safety"
	"thingward/safety/record"
)

const (
	fileFormat = 1
	// tokenPrefix lets people and secret scanners tell what a token is.
	tokenPrefix = "tw_"
)

// ErrUnknown is wrapped by the error for a caller or token that does not exist.
var ErrUnknown = errors.New("there is no")

// A Token describes an issued token without giving it away.
type Token struct {
	ID      string      `json:"id"`
	Caller  string      `json:"caller"`
	Role    safety.Role `json:"role"`
	Created time.Time   `json:"created"`
	Digest  Digest      `json:"sha256,omitzero"`
	// Secret is the token itself, only in the answer to [Registry.Issue].
	Secret string `json:"token,omitempty"`
}

// ID returns the id of the issued token that has this digest.
func (d Digest) ID() string { return hex.EncodeToString(d[:4]) }

// MarshalText gives hexadecimal digits.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText undoes MarshalText.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return errors.New("a digest has the wrong length")
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// Issue makes a token for a client or a person, valid at once.
func (r *Registry) Issue(caller string) (Token, error) {
	secret := tokenPrefix + rand.Text()
	token := Token{Caller: caller, Created: time.Now().UTC().Truncate(time.Second), Digest: Hash(secret)}
	token.ID = token.Digest.ID()
	err := r.change(func(issued []Token) ([]Token, error) {
		if token.Role, _ = r.roster.Role(caller); token.Role != safety.Client && token.Role != safety.Person {
			return nil, fmt.Errorf("%w client or person named %q", ErrUnknown, caller)
		}
		return append(issued, token), nil
	})
	if err != nil {
		return Token{}, err
	}
	token.Digest, token.Secret = Digest{}, secret
	return token, nil
}

// Revoke ends the token with this id, or all that were issued to this caller.
func (r *Registry) Revoke(idOrCaller string) (revoked []Token, err error) {
	err = r.change(func(issued []Token) (kept []Token, err error) {
		for _, token := range issued {
			if token.ID == idOrCaller || token.Caller == idOrCaller {
				revoked = append(revoked, token)
			} else {
				kept = append(kept, token)
			}
		}
		if revoked == nil {
			return nil, fmt.Errorf("%w issued token with that id or caller", ErrUnknown)
		}
		return kept, nil
	})
	return withoutDigests(revoked), err
}

// Issued lists the issued tokens, oldest first.
func (r *Registry) Issued() ([]Token, error) {
	issued, err := readTokens(r.file)
	return withoutDigests(issued), err
}

func withoutDigests(tokens []Token) []Token {
	shown := append([]Token{}, tokens...)
	for i := range shown {
		shown[i].Digest = Digest{}
	}
	return shown
}

func (r *Registry) change(edit func([]Token) ([]Token, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	issued, err := readTokens(r.file)
	if err != nil {
		return err
	}
	if issued, err = edit(issued); err != nil {
		return err
	}
	if err := writeTokens(r.file, issued); err != nil {
		return fmt.Errorf("the tokens are unchanged: %w", err)
	}
	r.fault = nil
	r.rebuild(issued, func() {})
	return nil
}

type tokenFile struct {
	Format int     `json:"format"`
	Tokens []Token `json:"tokens"`
}

func readTokens(path string) ([]Token, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file tokenFile
	err = json.Unmarshal(data, &file)
	if err := record.CheckFormat(path, file.Format, fileFormat); err != nil {
		return nil, err
	}
	if err == nil && file.Format < 1 {
		err = errors.New("it gives no format")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): remove it and issue new tokens", path, err)
	}
	return file.Tokens, nil
}

// writeTokens leaves the old file or the new one, whenever the power fails or
// the disk fills.
func writeTokens(path string, tokens []Token) error {
	data, err := json.MarshalIndent(tokenFile{Format: fileFormat, Tokens: tokens}, "", "  ")
	if err != nil {
		return err
	}
	draft := path + ".new"
	defer os.Remove(draft)
	if err := os.WriteFile(draft, append(data, '\n'), 0o600); err != nil {
		return err
	}
	if err := syncPath(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
