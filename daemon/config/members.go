package config

import (
	"os/user"
	"strconv"
	"strings"

	"thingward/daemon/auth"
	"thingward/safety"
)

// shortToken is the length below which a token could be guessed.
const shortToken = 16

func (l *loader) addMembers() {
	l.Roster.Tokens, l.Roster.Users = map[auth.Digest]string{}, map[uint32]string{}
	add := func(members []Member, role safety.Role) {
		for _, member := range members {
			member.Role = role
			l.spec.Callers = append(l.spec.Callers, member.Caller)
			l.addToken(member)
			l.addUser(member)
		}
	}
	add(l.main.Clients, safety.Client)
	add(l.main.People, safety.Person)
}

// addToken only advises on a token that is not set: whoever checks a file
// seldom has the service's secrets, and without one nobody gets in.
func (l *loader) addToken(member Member) {
	if member.Token == "" {
		return
	}
	at := member.Place.At("token_env")
	token, err := member.Token.Reveal()
	token = strings.TrimSpace(token) // HTTP cannot carry space at either end.
	digest := auth.Hash(token)
	switch other, taken := l.Roster.Tokens[digest]; {
	case !member.Token.Valid():
		l.problems.Add(at, "token_env %v", err)
	case err != nil:
		l.advice.Add(at, "token_env %v, so it lets nobody in as %s", err, member.Name)
	case taken:
		l.problems.Add(at, "%s and %s have the same token", other, member.Name)
	case token == "" || len(token) < shortToken && (l.Exposed || l.exposed()):
		l.problems.Add(at, "the token of %s must have at least %d characters", member.Name, shortToken)
	default:
		l.Roster.Tokens[digest] = member.Name
		if len(token) < shortToken {
			l.advice.Add(at, "the token of %s is short enough to guess; use at least %d random characters", member.Name, shortToken)
		}
	}
}

func (l *loader) addUser(member Member) {
	if member.User == "" {
		return
	}
	at, digits := member.Place.At("user"), member.User
	if account, err := user.Lookup(member.User); err == nil {
		digits = account.Uid
	}
	uid, err := strconv.ParseUint(digits, 10, 32)
	switch other, taken := l.Roster.Users[uint32(uid)]; {
	case err != nil:
		l.advice.Add(at, "/etc/passwd has no user %q, so it lets nobody in as %s; a number works too", member.User, member.Name)
	case taken:
		l.problems.Add(at, "%s and %s are the same Unix user, so either could act as the other", other, member.Name)
	default:
		l.Roster.Users[uint32(uid)] = member.Name
	}
}
