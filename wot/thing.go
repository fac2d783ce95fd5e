// Package wot reads W3C Thing Descriptions (TDs) and defines the interface that
// protocol drivers implement.
//
// A value, wherever this package takes or gives an any, is nil, bool, string,
// float64, []any, map[string]any or a [Blob]. Only an integer beyond ±2^53 is an
// int64 or uint64, so that none is rounded. A driver may also give []byte, which
// stands for a base64 string or a list of numbers, whichever the schema expects.
// Values are shared, so nobody changes one.
package wot

import (
	"time"

	"thingward/wot/jsonc"
)

// Stated limits.
const (
	MaxArguments = 1 << 20  // bytes of arguments in one call
	MaxPayload   = 16 << 20 // bytes in one payload from a device
	MaxNesting   = 64
	MaxThings    = 10_000
)

// Separator joins a Thing's name to an affordance's, as in door__lock.
const Separator = "__"

// A Thing is a parsed TD. Nothing in it changes once the fleet is loaded.
type Thing struct {
	// Name is how policies and callers know the Thing. It holds no Separator.
	Name        string
	ID          string
	Title       string
	Description string
	// Version is the TD's own, its version.instance, or empty.
	Version string
	// The affordances, each list sorted by Name.
	Properties, Actions, Events []*Affordance
	Access                      Access
	Place                       jsonc.Place

	schemes []*SecurityScheme // sorted by Key
	// shortened, unless nil, is a base that loses its last segment.
	shortened *writtenBase
}

// Kind tells properties, actions and events apart.
type Kind string

// The kinds of affordance.
const (
	Property Kind = "property"
	Action   Kind = "action"
	Event    Kind = "event"
)

// An Affordance is a property, an action or an event.
type Affordance struct {
	Thing *Thing
	Kind  Kind
	// Name is Key with all but ASCII letters, digits, _ and - replaced, so that
	// it can be part of a tool's name. It holds no Separator, and is unique
	// within the Thing and Kind.
	Name string
	// Key is the affordance's name in its TD.
	Key         string
	Title       string
	Description string

	// Arguments describes what a caller gives to an action or a writable
	// property: the input, with the URI variables as further members. A bare
	// input that has URI variables beside it is the member "value". An action
	// with neither takes the empty object. It is nil where nothing can be sent.
	Arguments *Schema
	// Variables describes the URI variables of a read as an object, or is nil.
	Variables *Schema
	// Data describes a property's value, an event's data or an action's output.
	// It is nil if the TD does not say.
	Data *Schema

	Safe, Idempotent bool
	// Long marks an action that is not synchronous, or can be queried.
	Long bool
	// StopsRemotely marks a call that its gateway has a stop for. No TD can set it.
	StopsRemotely bool
	// NeedsApproval is set by tc:requiresApproval or the type tc:Destructive.
	NeedsApproval bool
	// Image is set for a property whose schema or form has an image/* type.
	Image bool
	// Alive is the affordance's or its form's tw:alive, or nil.
	Alive *Alive

	Forms []*Form
	Place jsonc.Place

	terms    map[string]any // as written
	declared map[string]any // the schemas of the URI variables that its forms use
	layout   layout
	// The variables that a caller may give to a read, and to a write or an
	// invocation, sorted.
	readVariables, sendVariables []string
	unlisted                     bool // made from an inline tw:alive
}

// Target is the affordance's full name, such as door__lock.
func (a *Affordance) Target() string { return a.Thing.Name + Separator + a.Name }

// Alive says what shows that a source which reports only changes still works.
type Alive struct {
	// Witness is the property or event to watch. If nil, the source's own
	// subscription being up is enough.
	Witness *Affordance
	// Equals, unless nil, is the value that the witness must have.
	Equals any
	// MaxAge, unless zero, is how recently the witness must have been heard.
	MaxAge time.Duration
}

// Op is an operation on a form.
type Op string

// The operations that drivers serve, and those that follow a long action.
const (
	OpRead      Op = "readproperty"
	OpWrite     Op = "writeproperty"
	OpObserve   Op = "observeproperty"
	OpInvoke    Op = "invokeaction"
	OpQuery     Op = "queryaction"
	OpCancel    Op = "cancelaction"
	OpSubscribe Op = "subscribeevent"
)

// A Form says how to reach an affordance, with the specification's defaults
// filled in.
type Form struct {
	Affordance *Affordance
	// Href is resolved against the TD's base. It may be a URI template.
	Href string
	// Scheme is Href's, in lower case, or empty if Href stayed relative.
	Scheme string
	Ops    []Op
	// ContentType is that of what we send, and ResponseType of what comes back.
	ContentType, ResponseType string
	Subprotocol               string
	// Terms holds every member of the form as written, such as htv:methodName.
	Terms map[string]any
	// Security lists alternatives, each a set of schemes that apply together.
	// Combos are flattened, and nosec is an empty set.
	Security [][]*SecurityScheme
	Place    jsonc.Place

	securityKeys []string // the form's own, or else the Thing's
	template     template // nil if Href has no variables
}

// A SecurityScheme is one entry of a TD's securityDefinitions.
type SecurityScheme struct {
	// Key is the entry's name, and Scheme its kind, such as basic or psk.
	Key, Scheme string
	// In and Name say where a credential goes, with defaults filled in.
	In, Name string
	// Terms holds every member as written, such as flow or identity. A token
	// is resolved against the TD's base.
	Terms map[string]any
}

// A Blob is content that is neither text nor structured data, such as a camera
// frame. As JSON it is a data: URL.
type Blob struct {
	MediaType string
	Data      []byte
}
