package console

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"thingward/daemon/api"
	"thingward/daemon/auth"
	"thingward/safety"
)

// A session is a person's token, split in two: a random key that the page keeps and
// sends in a header, and an HttpOnly cookie with the token XOR that key. A browser
// gives a cookie to every port of a host, where an agent may be listening, and a
// script can read the key; neither half is of use alone. The daemon keeps nothing,
// so a session outlasts a restart and ends with its token.

const (
	linkLife   = 10 * time.Minute
	mostLinks  = 64
	cookieLife = 30 * 24 * time.Hour
	// issuedMark begins a cookie whose token was issued for that session alone.
	issuedMark = "issued."
)

// A Link signs one browser in, once.
type Link struct {
	URL     string    `json:"url"`
	Person  string    `json:"person"`
	Expires time.Time `json:"expires"`
}

// links holds those that are unused, by the digests of their codes.
type links struct {
	mu     sync.Mutex
	unused map[auth.Digest]Link
}

func (l *links) add(person string) (code string, link Link, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.unused, func(_ auth.Digest, link Link) bool { return time.Now().After(link.Expires) })
	if len(l.unused) >= mostLinks {
		return "", Link{}, fmt.Errorf("%d links are unused; each lasts %v", mostLinks, linkLife)
	}
	if l.unused == nil {
		l.unused = map[auth.Digest]Link{}
	}
	code, link = rand.Text(), Link{Person: person, Expires: time.Now().Add(linkLife)}
	l.unused[auth.Hash(code)] = link
	return code, link, nil
}

func (l *links) take(code string) (person string, valid bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	link := l.unused[auth.Hash(code)]
	delete(l.unused, auth.Hash(code))
	return link.Person, time.Now().Before(link.Expires)
}

// Link makes a link for a person. Its code is in the fragment, which no log sees.
func (c *Console) Link(person string) (Link, error) {
	if role, _ := c.Kernel.Policy().Role(person); role != safety.Person {
		return Link{}, fmt.Errorf("%w person named %q", auth.ErrUnknown, person)
	}
	base, err := url.Parse(c.URL())
	if err != nil || base.Host == "" {
		return Link{}, errors.New(`this daemon serves no HTTP: the console needs "listen" and "thingward serve"`)
	}
	code, link, err := c.links.add(person)
	link.URL = reachable(base).String() + "/#code=" + code
	return link, err
}

// reachable puts a name in the place of an address that stands for all interfaces.
func reachable(base *url.URL) *url.URL {
	if address, err := netip.ParseAddr(base.Hostname()); err == nil && address.IsUnspecified() {
		base.Host = net.JoinHostPort("localhost", base.Port())
	}
	return base
}

// checkHost refuses a name that someone has pointed at our loopback address. Over TLS
// the certificate does that.
func checkHost(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if address, _ := netip.ParseAddr(host); r.TLS == nil && host != "localhost" && !address.IsLoopback() {
		return fmt.Errorf("without TLS the console answers only to localhost and loopback addresses, not to %.64q", host)
	}
	return nil
}

func checkOrigin(r *http.Request) error {
	var protection http.CrossOriginProtection
	if protection.Check(r) != nil {
		return errors.New("the request comes from a page of another origin")
	}
	return checkHost(r)
}

// cookieName keeps the daemons of one host from signing each other out.
func cookieName(r *http.Request) string { return "thingward" + (&url.URL{Host: r.Host}).Port() }

func setCookie(w http.ResponseWriter, r *http.Request, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
}

func split(token string) (cookie, key string) {
	pad, sealed := make([]byte, len(token)), make([]byte, len(token))
	_, _ = rand.Read(pad) // It never fails.
	subtle.XORBytes(sealed, []byte(token), pad)
	return base64.RawURLEncoding.EncodeToString(sealed), base64.RawURLEncoding.EncodeToString(pad)
}

// sessionToken joins the halves that a request has, or returns "".
func sessionToken(r *http.Request) (token string, issued bool) {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return "", false
	}
	value, issued := strings.CutPrefix(cookie.Value, issuedMark)
	sealed, sealedErr := base64.RawURLEncoding.DecodeString(value)
	pad, padErr := base64.RawURLEncoding.DecodeString(r.Header.Get(api.HeaderConsole))
	if sealedErr != nil || padErr != nil || len(pad) != len(sealed) {
		return "", false
	}
	subtle.XORBytes(sealed, sealed, pad)
	return string(sealed), issued
}

func (c *Console) person(token string) *auth.Pass {
	if pass := c.Identities.ByToken(token); token != "" && pass != nil && pass.Role == safety.Person {
		return pass
	}
	return nil
}

func (c *Console) identify(r *http.Request) (*auth.Pass, string) {
	if err := checkOrigin(r); err != nil {
		return nil, err.Error()
	}
	token, _ := sessionToken(r)
	return c.person(token), "it is not signed in, or its token is revoked"
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	token, mark, err := c.credentials(w, r)
	if err != nil {
		detail := fmt.Sprintf("the sign-in from %s is refused: %v", r.RemoteAddr, err)
		api.WriteProblem(w, http.StatusUnauthorized, c.Kernel.Refuse(safety.Call{Via: "console"}, safety.CodeGrant, detail))
		return
	}
	cookie, key := split(token)
	setCookie(w, r, mark+cookie, cookieLife)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.MarshalWrite(w, map[string]string{"key": key}) // Only a client that left makes it fail.
}

// credentials returns the person's token that a sign-in gives or earns.
func (c *Console) credentials(w http.ResponseWriter, r *http.Request) (token, mark string, err error) {
	if err := checkOrigin(r); err != nil {
		return "", "", err
	}
	var given struct {
		Code  string `json:"code"`
		Token string `json:"token"`
	}
	// Twice this is the most that a cookie can hold.
	if json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 2<<10), &given) != nil {
		return "", "", errors.New(`it must be JSON of up to 2 KiB, with "code" or "token"`)
	}
	token = strings.TrimSpace(given.Token)
	if given.Code != "" {
		person, valid := c.links.take(given.Code)
		if role, _ := c.Kernel.Policy().Role(person); !valid || role != safety.Person {
			return "", "", errors.New("the link was used before, or has expired")
		}
		issued, err := c.Identities.Issue(person)
		if err != nil {
			return "", "", err
		}
		token, mark = issued.Secret, issuedMark
	}
	if c.person(token) == nil {
		return "", "", errors.New("the token is unknown, revoked, or not a person's")
	}
	return token, mark, nil
}

func (c *Console) signOut(v *api.Visit) {
	if token, issued := sessionToken(v.HTTP); issued && c.person(token) != nil {
		if _, err := c.Identities.Revoke(auth.Hash(token).ID()); err != nil {
			api.WriteProblem(v.Writer, http.StatusInternalServerError, safety.Result{Detail: err.Error()})
			return
		}
	}
	setCookie(v.Writer, v.HTTP, "", -time.Second)
	v.Writer.WriteHeader(http.StatusNoContent)
}
