package config

import (
	"thingward/approvals"
	"thingward/safety"
)

// safetyFile is a safety file: the kernel's guards, and the buttons and lamps.
type safetyFile struct {
	safety.File
	Hardware
}

// Hardware is the stations and stop buttons of a safety file.
type Hardware = approvals.File

// compile makes the policy and the plan for approvals, once every part is read.
func (l *loader) compile() (*safety.Policy, Problems) {
	l.spec.Callers = append(l.spec.Callers, l.approvals.Callers(l.spec)...)
	policy, problems := safety.Compile(l.spec)
	if problems != nil {
		return nil, problems
	}
	l.Owners = map[string]string{}
	for _, client := range l.main.Clients {
		if client.OwnedBy == "" {
			continue
		}
		if role, _ := policy.Role(client.OwnedBy); role != safety.Person {
			problems.Add(client.Place.At("owned_by"), "there is no person %q", client.OwnedBy)
		}
		l.Owners[client.Name] = client.OwnedBy
	}
	for _, person := range l.main.People {
		if person.OwnedBy != "" {
			problems.Add(person.Place.At("owned_by"), "owned_by is for clients")
		}
	}
	plan, more := approvals.Compile(l.approvals, policy)
	if l.Plan = plan; plan != nil {
		l.advice = append(l.advice, plan.Advice()...)
	}
	return policy, append(problems, more...)
}
