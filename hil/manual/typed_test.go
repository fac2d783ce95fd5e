package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A typed is one command of a shell sample, with any here-document.
type typed struct {
	passage
	// input is what is typed at the command's own prompt, and shown the lines that the page says it prints.
	input, shown []string
}

var (
	hereDocument = regexp.MustCompile(`<<'?(\w+)'?\s*$`)
	ownPrompt    = regexp.MustCompile(`^\w+> `)
	// commandLike finds a shell sample that is not marked as one.
	commandLike = regexp.MustCompile(`^(?:\$ |sudo |thingward [a-z]|curl )`)
)

// commands gives the commands of the page's shell samples, in order.
func (p page) commands() (commands []typed) {
	for _, block := range p.blocks {
		if slices.Contains([]string{"sh", "bash", "shell", "console"}, block.language) || commandLike.MatchString(block.text) {
			commands = append(commands, commandsIn(block)...)
		}
	}
	return commands
}

func commandsIn(block passage) (commands []typed) {
	hasPrompts, terminator := strings.HasPrefix(block.text, "$ "), ""
	for _, line := range block.lines() {
		text, prompted := strings.CutPrefix(line.text, "$ ")
		if terminator == "" && (text == "" || text[0] == '#') {
			continue
		}
		if terminator == "" && (prompted || !hasPrompts) {
			if match := hereDocument.FindStringSubmatch(text); match != nil {
				terminator = match[1]
			}
			line.text = text
			commands = append(commands, typed{passage: line})
			continue
		}
		switch last := &commands[len(commands)-1]; {
		case terminator != "":
			if last.text += "\n" + line.text; line.text == terminator {
				terminator = ""
			}
		case ownPrompt.MatchString(text):
			last.input = append(last.input, ownPrompt.ReplaceAllString(text, ""))
		default:
			last.shown = append(last.shown, text)
		}
	}
	return commands
}

func TestASampleIsSplitIntoItsCommands(t *testing.T) {
	var got []string
	for _, c := range (page{blocks: []passage{
		{language: "sh", text: "# note\na \\\n b\ncat >f <<'END'\n\n$ x\nEND\nc\n"},
		{language: "console", text: "$ chat\nann> hello\nhi\n\n$ d\n"},
		{text: "thingward stop\n"}, {text: "a diagram\n"},
	}}).commands() {
		got = append(got, strings.Join(slices.Concat([]string{c.text}, c.input, c.shown), "|"))
	}
	if want := []string{"a  b", "cat >f <<'END'\n\n$ x\nEND", "c", "chat|hello|hi", "d", "thingward stop"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
