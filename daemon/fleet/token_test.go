package fleet

import (
	"context"
	"crypto/rsa"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"thingward/wot"
)

type issuer struct {
	*Bus
	t     *testing.T
	token string
	key   *rsa.PrivateKey
}

func newIssuer(t *testing.T) *issuer {
	bus := &Bus{Keys: Keys{Guard: &Guard{Issuers: []string{"us"}, Audience: "fleet", JWKS: filepath.Join(t.TempDir(), "keys", "jwks.json")}}}
	issued, err := bus.Issue("picker", "", nil, 72*time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(issued.Key); info.Mode().Perm() != 0o600 {
		t.Fatalf("the signing key has the mode %v", info.Mode())
	}
	key, _ := issued.signingKey()
	return &issuer{bus, t, issued.Token, key}
}

func (i *issuer) jwks() []byte {
	data, _ := os.ReadFile(i.Guard.JWKS)
	return data
}

// sign changes the claims of a good token. A nil value removes one.
func (i *issuer) sign(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"iss": "us", "aud": "fleet", "sub": "picker", "iat": time.Now().Unix(), "exp": time.Now().Unix() + 600}
	for name, value := range changes {
		if claims[name] = value; value == nil {
			delete(claims, name)
		}
	}
	token, err := jwt.NewWithClaims(method, claims).SignedString(key)
	if err != nil {
		i.t.Fatal(err)
	}
	return token
}

func TestOnlyASoundTokenOnItsOwnTopicPasses(t *testing.T) {
	i, stranger, now := newIssuer(t), newIssuer(t), time.Now().Unix()
	with := func(changes jwt.MapClaims) string { return i.sign(jwt.SigningMethodRS256, i.key, changes) }
	v := newVerifier(*i.Guard, i.jwks())
	extended, _, _ := jwt.NewParser().ParseUnverified(i.token, jwt.MapClaims{})
	extended.Header["crit"] = []string{"bound"}
	critical, _ := extended.SignedString(i.key)
	for name, c := range map[string]struct {
		token      string
		call, stop bool
	}{
		"issued":                {i.token, true, true},
		"with no key id":        {with(nil), true, true},
		"clocks a little apart": {with(jwt.MapClaims{"iat": now + 40, "exp": now - 20}), true, true},
		"expired":               {with(jwt.MapClaims{"exp": now - 120}), false, true},
		"not valid yet":         {with(jwt.MapClaims{"nbf": now + 600}), false, true},
		"issued in the future":  {with(jwt.MapClaims{"iat": now + 600}), false, true},
		"everlasting":           {token: with(jwt.MapClaims{"exp": nil})},
		"undated":               {token: with(jwt.MapClaims{"iat": nil})},
		"another audience":      {token: with(jwt.MapClaims{"aud": "other"})},
		"another issuer":        {token: with(jwt.MapClaims{"iss": "them"})},
		"another subject":       {token: with(jwt.MapClaims{"sub": "visitor"})},
		"another key":           {token: i.sign(jwt.SigningMethodRS256, stranger.key, nil)},
		"unsigned":              {token: i.sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil)},
		"HS256":                 {token: i.sign(jwt.SigningMethodHS256, i.jwks(), nil)},
		"RS512":                 {token: i.sign(jwt.SigningMethodRS512, i.key, nil)},
		"a critical extension":  {token: critical},
		"missing":               {},
		"huge":                  {token: strings.Repeat("a", 1<<20)},
	} {
		for range 2 { // The second verdict may come from the cache.
			for timeless, want := range map[bool]bool{false: c.call, true: c.stop} {
				if _, err := v.verify(t.Context(), "bearer "+c.token, "picker", timeless); (err == nil) != want {
					t.Errorf("%s, for a stop %v: %v", name, timeless, err)
				}
			}
		}
	}
}

func TestASecondSigningKeyJoinsTheFirst(t *testing.T) {
	i := newIssuer(t)
	second, err := i.Issue("picker", filepath.Join(t.TempDir(), "next.pem"), nil, time.Hour)
	v := newVerifier(*i.Guard, i.jwks())
	for _, token := range []string{i.token, second.Token} {
		if _, refusal := v.verify(t.Context(), token, "picker", false); err != nil || refusal != nil {
			t.Fatal(err, refusal)
		}
	}
}

func TestPublishedKeysRotateAndOutlastAnOutageOfTheirIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := newIssuer(t), newIssuer(t)
		v := newVerifier(Guard{Issuers: []string{"us"}, Audience: "fleet", JWKSURL: "https://issuer.test/keys"}, nil)
		published, fetches := old.jwks(), 0
		v.fetch = func(context.Context, wot.Source) (wot.Document, error) {
			if fetches++; published == nil {
				return wot.Document{}, errors.New("down")
			}
			return wot.Document{Data: published}, nil
		}
		expect := func(when string, i *issuer, passes bool, wantFetches int) {
			t.Helper()
			if _, err := v.verify(t.Context(), i.token, "picker", false); (err == nil) != passes || fetches != wantFetches {
				t.Fatalf("%s: %v after %d fetches", when, err, fetches)
			}
		}
		expect("at first", old, true, 1)
		published = next.jwks()
		expect("straight after a fetch", next, false, 1)
		time.Sleep(keysPause)
		expect("after the rotation", next, true, 2)
		expect("the withdrawn key", old, false, 2)
		published = nil
		time.Sleep(keysFresh)
		expect("in an outage", next, true, 3)
		time.Sleep(keysStale)
		expect("after a long outage", next, false, 4)
	})
}

func TestGuarantee7AnIssuerThatHangsHoldsUpNoStopAndOnlyOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(t)
		v := newVerifier(Guard{Issuers: []string{"us"}, Audience: "fleet", JWKSURL: "https://issuer.test/keys"}, i.jwks())
		v.fetch = func(ctx context.Context, _ wot.Source) (wot.Document, error) {
			<-ctx.Done()
			return wot.Document{}, ctx.Err()
		}
		took := func(stop bool) time.Duration {
			start := time.Now()
			if _, err := v.verify(t.Context(), i.token, "picker", stop); err != nil {
				t.Error(err)
			}
			return time.Since(start)
		}
		time.Sleep(keysFresh)
		if took(true) > 0 {
			t.Fatal("a stop waited for the issuer")
		}
		first := make(chan time.Duration)
		go func() { first <- took(false) }()
		synctest.Wait()
		if took(false) > 0 || <-first == 0 {
			t.Fatal("not just the first call waited for the issuer")
		}
	})
}

func TestPublishedKeyRotatesThoughTokensNameNoneAndCanBeWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := newIssuer(t), newIssuer(t)
		v := newVerifier(Guard{Issuers: []string{"us"}, Audience: "fleet", JWKSURL: "https://issuer.test/keys"}, old.jwks())
		published := next.jwks()
		v.fetch = func(context.Context, wot.Source) (wot.Document, error) { return wot.Document{Data: published}, nil }
		if _, err := v.verify(t.Context(), next.sign(jwt.SigningMethodRS256, next.key, nil), "picker", false); err != nil {
			t.Fatal(err)
		}
		published = []byte(`{"keys": []}`)
		time.Sleep(keysFresh)
		if _, err := v.verify(t.Context(), next.token, "picker", false); err == nil {
			t.Fatal("a token outlasted its key")
		}
	})
}
