package fleet

import (
	"context"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"thingward/wot"
	"thingward/wot/jsonc"
)

const (
	algorithm = "RS256"
	// leeway allows for clocks that disagree.
	leeway       = time.Minute
	smallestKey  = 2048 // bits
	largestToken = 16 << 10
	mostCached   = 4096

	// Published keys are fetched again after keysFresh, and at once for an unknown
	// key, but no sooner than keysPause after the last try. They outlast an outage of
	// their issuer until keysStale.
	keysFresh = time.Hour
	keysPause = 10 * time.Second
	keysStale = 24 * time.Hour
)

// A keySet is an issuer's keys by id, with the tokens that they are known to have signed.
type keySet struct {
	keys    map[string]*rsa.PublicKey
	fetched time.Time

	mu       sync.Mutex
	verified map[string]*claims
}

type claims struct {
	jwt.RegisteredClaims
	Roles any `json:"roles,omitempty"`
}

func (c *claims) roles() (roles []string) {
	if text, ok := c.Roles.(string); ok {
		return strings.Fields(text)
	}
	list, _ := c.Roles.([]any)
	for _, item := range list {
		if role, ok := item.(string); ok {
			roles = append(roles, role)
		}
	}
	return roles
}

// jwksEntries returns the keys of a JWKS as they are written.
func jwksEntries(file string, data []byte) ([]any, error) {
	value, _, problems := jsonc.Parse(file, data)
	set, _ := value.(object)
	entries, _ := set["keys"].([]any)
	return entries, problems.Err()
}

func parseJWKS(file string, data []byte) (*keySet, error) {
	entries, err := jwksEntries(file, data)
	if err != nil {
		return nil, err
	}
	set := &keySet{keys: map[string]*rsa.PublicKey{}, verified: map[string]*claims{}, fetched: time.Now()}
	for _, entry := range entries {
		key, _ := entry.(object)
		number := func(name string) *big.Int {
			text, _ := key[name].(string)
			digits, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "=")) // A damaged key verifies nothing.
			return new(big.Int).SetBytes(digits)
		}
		n, e := number("n"), number("e")
		if key["kty"] == "RSA" && key["use"] != "enc" && (key["alg"] == nil || key["alg"] == algorithm) && n.BitLen() >= smallestKey && e.BitLen() < 32 {
			id, _ := key["kid"].(string)
			set.keys[id] = &rsa.PublicKey{N: n, E: int(e.Int64())}
		}
	}
	// A list that was emptied withdraws every key, where an error would keep them in force.
	if emptied := entries != nil && len(entries) == 0; len(set.keys) == 0 && !emptied {
		return nil, fmt.Errorf(`%s has no %s key of at least %d bits under "keys"`, file, algorithm, smallestKey)
	}
	return set, nil
}

var (
	errUnknownKey = errors.New("its key is unknown")
	errNoKeys     = errors.New("this gateway has no keys to check it with")
)

func (s *keySet) verify(token string) (*claims, error) {
	if s == nil {
		return nil, errNoKeys
	}
	s.mu.Lock()
	c := s.verified[token]
	s.mu.Unlock()
	if c != nil {
		return c, nil
	}
	c = &claims{}
	parsed, err := jwt.ParseWithClaims(token, c, func(t *jwt.Token) (any, error) {
		if t.Header["crit"] != nil { // RFC 7515, 4.1.11
			return nil, errors.New("it needs an extension that is not known here")
		}
		id, _ := t.Header["kid"].(string)
		for known, key := range s.keys {
			if known == id || id == "" && len(s.keys) == 1 {
				return key, nil
			}
		}
		return nil, errUnknownKey
	}, jwt.WithValidMethods([]string{algorithm}), jwt.WithoutClaimsValidation())
	if errors.Is(err, rsa.ErrVerification) && parsed.Header["kid"] == nil { // Nothing else shows that its key is a new one.
		return nil, fmt.Errorf("%w: %w", errUnknownKey, err)
	} else if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.verified) >= mostCached {
		clear(s.verified)
	}
	s.verified[token] = c
	return c, nil
}

// A verifier checks tokens for one [Guard].
type verifier struct {
	guard     Guard
	validator *jwt.Validator
	fetch     func(context.Context, wot.Source) (wot.Document, error)
	keys      atomic.Pointer[keySet]

	fetching sync.Mutex
	tried    time.Time
	failure  error
}

func newVerifier(guard Guard, jwks []byte) *verifier {
	v := &verifier{guard: guard, fetch: wot.Fetch, validator: jwt.NewValidator(
		jwt.WithAudience(guard.Audience), jwt.WithExpirationRequired(), jwt.WithIssuedAt(), jwt.WithLeeway(leeway),
	)}
	if keys, err := parseJWKS(guard.JWKS, jwks); err == nil { // Loading has reported any problem.
		v.keys.Store(keys)
	}
	return v
}

// refreshLocked fetches the published keys, unless that was tried a moment ago.
func (v *verifier) refreshLocked(ctx context.Context) (*keySet, error) {
	if time.Since(v.tried) >= keysPause {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keysPause/2)
		defer cancel()
		document, err := v.fetch(ctx, wot.Source{Source: v.guard.JWKSURL})
		var keys *keySet
		if err == nil {
			keys, err = parseJWKS("jwks_url", document.Data)
		}
		if v.tried, v.failure = time.Now(), err; err == nil {
			v.keys.Store(keys)
		}
	}
	if keys := v.keys.Load(); keys != nil && time.Since(keys.fetched) < keysStale {
		return keys, nil
	}
	return nil, fmt.Errorf("%w: %w", errNoKeys, v.failure)
}

// signed lets a slow issuer hold up only one request that the known keys vouch for, and no stop.
func (v *verifier) signed(ctx context.Context, token string, stops bool) (*claims, error) {
	keys := v.keys.Load()
	c, err := keys.verify(token)
	if v.guard.JWKSURL == "" || stops && err == nil || keys != nil && time.Since(keys.fetched) < keysFresh && !errors.Is(err, errUnknownKey) {
		return c, err
	}
	if err != nil || time.Since(keys.fetched) >= keysStale {
		v.fetching.Lock()
	} else if !v.fetching.TryLock() {
		return c, nil
	}
	keys, err = v.refreshLocked(ctx)
	if v.fetching.Unlock(); err != nil {
		return nil, err
	}
	return keys.verify(token)
}

// verify checks the authorization that came with a request on a user's topic. With
// timeless set, a token passes that has expired or is not valid yet.
func (v *verifier) verify(ctx context.Context, authorization, user string, timeless bool) (*claims, error) {
	token := authorization
	if scheme, rest, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(rest)
	}
	if token == "" || len(token) > largestToken {
		return nil, errors.New("there is none, or it is too large")
	}
	c, err := v.signed(ctx, token, timeless)
	switch {
	case err != nil:
		return nil, err
	case c.Subject != user:
		return nil, fmt.Errorf("it was issued to %.64q", c.Subject)
	case !slices.Contains(v.guard.Issuers, c.Issuer):
		return nil, jwt.ErrTokenInvalidIssuer
	case !slices.Contains(c.Audience, v.guard.Audience):
		return nil, jwt.ErrTokenInvalidAudience
	case c.IssuedAt == nil || c.ExpiresAt == nil:
		return nil, errors.New("it lacks iat or exp")
	case timeless:
		return c, nil
	}
	return c, v.validator.Validate(c)
}
