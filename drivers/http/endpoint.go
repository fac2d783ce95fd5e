package http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"thingward/drivers/internal/href"
	"thingward/drivers/internal/rest"
	"thingward/wot"
)

// An endpoint turns one operation on one form into requests.
type endpoint struct {
	binding *Binding
	form    *wot.Form
	origin  originKey
	address string
	method  string
	// target is the request's path and query, unless the href is a template.
	target string
	// header holds the lines that every request carries, Host first.
	header      string
	contentType string
	login       login
}

var defaultMethods = map[wot.Op]string{
	wot.OpWrite:  http.MethodPut,
	wot.OpInvoke: http.MethodPost,
	wot.OpCancel: http.MethodDelete,
}

func (b *Binding) newEndpoint(form *wot.Form, op wot.Op) (*endpoint, error) {
	switch form.Subprotocol {
	case "", "sse", "longpoll":
	default:
		return nil, fmt.Errorf("subprotocol %q is not served: use sse or longpoll", form.Subprotocol)
	}
	u, err := protocol.Parse(href.Skeleton(form.Href))
	if err != nil {
		return nil, fmt.Errorf("href %w", err)
	}
	access := form.Affordance.Thing.Access
	e := &endpoint{binding: b, form: form, origin: originOf(u, access.TLS), address: u.Address(), contentType: form.ContentType}
	if !form.Templated() {
		e.target = requestTarget(u.URL)
	}
	named := form.Text("htv:methodName", "htv:method", "http:methodName")
	e.method = cmp.Or(strings.ToUpper(named), defaultMethods[op], http.MethodGet)
	if !httpguts.ValidHeaderFieldName(e.method) || e.method == http.MethodConnect || e.method == http.MethodTrace {
		return nil, fmt.Errorf("htv:methodName %q is not a method for a device", named)
	}
	// One method cannot mean both, and a read must never write.
	if named != "" && form.Has(wot.OpRead) && form.Has(wot.OpWrite) {
		if op == wot.OpWrite && e.method == http.MethodGet && !form.Templated() {
			e.method = http.MethodPut
		} else if op != wot.OpWrite {
			e.method = http.MethodGet
		}
	}
	if e.login, err = chooseLogin(form, access); err != nil {
		return nil, err
	}
	return e, e.setHeader(u.Host, op)
}

func (e *endpoint) LinkAddress() string { return e.origin.String() }

func (e *endpoint) Address() string { return e.address }

func (e *endpoint) Hold() func() {
	release := e.binding.holdOrigin(e.origin)
	key := e.login.grant
	if key == nil {
		return release
	}
	releaseIssuer := e.binding.holdOrigin(key.origin)
	_, releaseGrant := e.binding.grants.Hold(*key, newGrant)
	return func() {
		releaseGrant()
		releaseIssuer()
		release()
	}
}

var protocol = href.Protocol{
	Scheme: "http", Port: "80", SecurePort: "443",
	Login: "declare the basic scheme in the TD, and set credentials.user and credentials.password_env in the fleet entry",
}

func originOf(u href.URL, files wot.TLS) originKey {
	if !u.Secure {
		files = wot.TLS{}
	}
	return originKey{secure: u.Secure, hostPort: u.HostPort, files: files}
}

// requestTarget mends the spaces that net/url leaves in a query.
func requestTarget(u *url.URL) string { return strings.ReplaceAll(u.RequestURI(), " ", "%20") }

func headerLine(name, value string) (string, error) {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return "", fmt.Errorf("header %q holds a character that HTTP does not allow", name)
	}
	return name + ": " + value + "\r\n", nil
}

func (e *endpoint) setHeader(host string, op wot.Op) error {
	fields := http.Header{"User-Agent": {"thingward"}, "Accept": {cmp.Or(e.form.ResponseType, "*/*")}}
	if defaultMethods[op] == "" || e.method == http.MethodGet {
		fields.Set("Cache-Control", "no-cache")
		fields.Set("Accept-Encoding", "identity") // Without it, any coding will do (RFC 9110, 12.5.3).
	}
	listed, isList := e.form.Terms["htv:headers"].([]any)
	if single := e.form.Terms["htv:headers"]; !isList && single != nil {
		listed = []any{single}
	}
	for _, item := range listed {
		field, _ := item.(map[string]any)
		name, _ := field["htv:fieldName"].(string)
		value, isText := field["htv:fieldValue"].(string)
		if _, err := headerLine(name, value); err != nil || !isText {
			return fmt.Errorf("htv:headers: %q needs a valid htv:fieldName and htv:fieldValue", name)
		}
		switch name = http.CanonicalHeaderKey(name); name {
		case "Content-Length", "Transfer-Encoding", "Upgrade", "Expect", "Host":
			return fmt.Errorf("htv:headers: %s cannot be set", name)
		case "Content-Type":
			e.contentType = value
		default:
			e.login.private = e.login.private || name != "Accept" // It may be a key written into the TD.
			fields.Set(name, value)
		}
	}
	if e.form.Subprotocol == "sse" && (op == wot.OpObserve || op == wot.OpSubscribe) {
		fields.Set("Accept", eventStream)
	}
	if _, err := headerLine("Content-Type", e.contentType); err != nil {
		return err
	}
	var lines strings.Builder
	_ = fields.Write(&lines) // A Builder never fails.
	e.header = hostLine(host) + lines.String()
	return nil
}

var zone = regexp.MustCompile(`%.*\]`)

func hostLine(host string) string { return "Host: " + zone.ReplaceAllString(host, "]") + "\r\n" }

// compose builds a request that lacks only its credentials.
func (e *endpoint) compose(variables map[string]any, body any, hasBody bool) (request, error) {
	req := request{method: e.method, target: e.target, header: e.header, variables: variables, value: body}
	if hasBody && (e.method == http.MethodGet || e.method == http.MethodHead) {
		if err := rest.CheckNoBody(e.method, body); err != nil {
			return req, err
		}
		hasBody = false
	}
	if hasBody {
		if err := e.setBody(&req, body); err != nil {
			return req, err
		}
	}
	if e.target != "" {
		return req, nil
	}
	for _, scheme := range e.login.schemes {
		if scheme.In == "uri" {
			variables = with(variables, []string{scheme.Name}, keyMark)
		}
	}
	err := e.setTarget(&req, variables)
	return req, err
}

func (e *endpoint) setBody(req *request, body any) (err error) {
	req.contentType = e.contentType
	req.body, err = e.form.Encode(body)
	return err
}

func (e *endpoint) setTarget(req *request, variables map[string]any) error {
	text, err := e.form.Expand(variables)
	if err != nil {
		return err
	}
	u, err := protocol.Parse(text)
	if err != nil || originOf(u, e.origin.files) != e.origin {
		return errors.New("the URI variables do not give a URL on the device")
	}
	req.target = requestTarget(u.URL)
	return nil
}

// open signs and sends req, and returns once the response's header is in.
func (e *endpoint) open(ctx context.Context, req request) (*response, error) {
	token, err := e.sign(ctx, &req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	res, err := e.binding.open(ctx, e.origin, &req)
	if err == nil && res.StatusCode == http.StatusUnauthorized && token != nil {
		token.revoked.Store(true)
	}
	return res, err
}

// call is open, followed by reading the body.
func (e *endpoint) call(ctx context.Context, req request) (answer, error) {
	res, err := e.open(ctx, req)
	if err != nil {
		return answer{}, err
	}
	return res.collect(), nil
}
