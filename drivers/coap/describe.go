package coap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
)

const (
	directory       = "/.well-known/core"
	describeTimeout = 10 * time.Second
	maxDirectory    = 256 << 10
)

// Describe returns a starter TD for the device at address, which is a host, a
// host:port or a coap URL. It reads the device's /.well-known/core and nothing
// else. That list does not say what can be written or invoked, so every resource
// becomes a read-only property. The TD has no id, so its file names the Thing.
func Describe(ctx context.Context, address string) ([]byte, error) {
	if !strings.Contains(address, "://") {
		address = "coap://" + address
	}
	u, key, err := parseURL(address)
	if err != nil {
		return nil, fmt.Errorf("the address %w", err)
	}
	base := &url.URL{Scheme: u.Scheme, Host: u.Host, Path: directory}
	options, err := withURL(nil, base)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	p := newPeer(key)
	defer p.Close()
	got, err := p.call(ctx, request{method: codes.GET, options: options})
	var td []byte
	if err = cmp.Or(err, got.broken); err == nil {
		td, err = describe(base, key, string(got.Payload))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", base, err)
	}
	return td, nil
}

type starterThing struct {
	Context    string                     `json:"@context"`
	Title      string                     `json:"title"`
	Base       string                     `json:"base"`
	Schemes    map[string]any             `json:"securityDefinitions"`
	Security   string                     `json:"security"`
	Properties map[string]starterProperty `json:"properties"`
}

type starterProperty struct {
	Title       string        `json:"title,omitempty"`
	Description string        `json:"description,omitempty"`
	ReadOnly    bool          `json:"readOnly"`
	Observable  bool          `json:"observable,omitempty"`
	Forms       []starterForm `json:"forms"`
}

type starterForm struct {
	Href        string `json:"href"`
	Op          string `json:"op"`
	ContentType string `json:"contentType"`
	Subprotocol string `json:"subprotocol,omitempty"`
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

func nameFor(text string) string { return strings.Trim(notInName.ReplaceAllString(text, "_"), "_") }

func describe(base *url.URL, device peerKey, list string) ([]byte, error) {
	links, err := parseLinks(list)
	if err != nil {
		return nil, err
	}
	td := starterThing{
		Context: "https://www.w3.org/2022/wot/td/v1.1", Title: base.Host,
		Base:    base.ResolveReference(&url.URL{Path: "/"}).String(),
		Schemes: map[string]any{"nosec": map[string]string{"scheme": "nosec"}}, Security: "nosec",
		Properties: map[string]starterProperty{},
	}
	seen, uses := map[string]bool{directory: true}, map[string]int{}
	for _, l := range links {
		u, err := base.Parse(l.target)
		if err != nil {
			continue
		}
		// Braces would make a template of it, and // another host.
		href := strings.NewReplacer("{", "%7B", "}", "%7D", " ", "%20").Replace(u.RequestURI())
		if _, key, err := parseURL(u.String()); err != nil || key != device || seen[href] || strings.HasPrefix(href, "//") {
			continue
		}
		seen[href] = true
		name := cmp.Or(nameFor(u.Path), "root")
		if uses[name]++; uses[name] > 1 {
			name += "-" + strconv.Itoa(uses[name])
		}
		td.Properties[name] = l.property(href)
	}
	if len(td.Properties) == 0 {
		return nil, errors.New("the device lists no resource of its own")
	}
	text, err := json.MarshalIndent(td, "", "  ")
	return append(text, '\n'), err
}

// A link is one entry in the CoRE Link Format (RFC 6690).
type link struct {
	target     string
	attributes map[string]string
}

func (l link) property(href string) starterProperty {
	form := starterForm{Href: href, Op: "readproperty", ContentType: "text/plain"}
	first, _, _ := strings.Cut(l.attributes["ct"], " ")
	if number, err := strconv.ParseUint(first, 10, 16); err == nil && number != 0 {
		if form.ContentType = message.MediaType(number).String(); !strings.Contains(form.ContentType, "/") {
			form.ContentType = "application/octet-stream"
		}
	}
	p := starterProperty{Title: l.attributes["title"], ReadOnly: true, Forms: []starterForm{form}}
	if kind := l.attributes["rt"]; kind != "" {
		p.Description = "Resource type: " + kind
	}
	if _, p.Observable = l.attributes["obs"]; p.Observable {
		form.Op, form.Subprotocol = "observeproperty", "cov:observe"
		p.Forms = append(p.Forms, form)
	}
	return p
}

var (
	linkStart = regexp.MustCompile(`^[\s,]*<([^>]*)>`)
	attribute = regexp.MustCompile(`^\s*;\s*([^\s;,=]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;,"]*)))?`)
	escaped   = regexp.MustCompile(`\\(.)`)
)

func parseLinks(list string) ([]link, error) {
	if len(list) > maxDirectory {
		return nil, fmt.Errorf("the list is larger than %d KiB", maxDirectory>>10)
	}
	list = strings.TrimRight(list, " \t\r\n,\x00")
	var links []link
	for rest := list; rest != ""; {
		found := linkStart.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf("not in link format at byte %d", len(list)-len(rest))
		}
		l := link{target: found[1], attributes: map[string]string{}}
		for rest = rest[len(found[0]):]; ; rest = rest[len(found[0]):] {
			if found = attribute.FindStringSubmatch(rest); found == nil {
				break
			}
			l.attributes[found[1]] = escaped.ReplaceAllString(found[2], "$1") + found[3]
		}
		links = append(links, l)
	}
	return links, nil
}
