// What the daemon sends, for the type checker. The Go types say what each member means.

type Child = Node | string | number | false | null | undefined | Child[];
/** A view fills root, and ends its work when signal aborts. */
type View = (root: HTMLElement, signal: AbortSignal) => void | Promise<void>;

interface Index {
  person: string; simulated: boolean; scene: boolean; status: boolean; record: boolean; resume: boolean;
  things: { name: string; title: string; agent?: boolean; modes?: string[]; pictures?: string[] }[];
}
interface Result { id?: string; outcome: string; code?: string; detail?: string; output?: any; running?: boolean }
interface Message { from?: string; to?: string; action: string; thoughts?: string; args?: any; result?: Result }
interface Guard { kind: string; text: string; shared?: boolean }
interface Schema {
  type?: string; title?: string; description?: string; unit?: string; default?: unknown; const?: unknown; enum?: unknown[];
  minimum?: number; maximum?: number; exclusiveMinimum?: number; exclusiveMaximum?: number; multipleOf?: number; maxLength?: number;
  properties?: Record<string, Schema>; required?: string[]; additionalProperties?: unknown; contentMediaType?: string;
}
interface Affordance extends Schema {
  input?: Schema; readOnly?: boolean; writeOnly?: boolean; "tw:input"?: Schema; "tw:guards"?: Guard[];
}
interface TD { title: string; description?: string; properties: Record<string, Affordance>; actions: Record<string, Affordance> }
interface Reading { value?: unknown; large?: boolean; age?: number; problem?: string }
interface Question {
  id: string; caller: string; target: string; args: string; question: string; at?: string; hold?: number; left: number; queued?: boolean; timeout: number;
}
interface Entry {
  seq: number; at: string; kind: string; call?: string; caller?: string; within?: string[]; via?: string; note?: string; target?: string;
  args?: unknown; readings?: unknown; output?: unknown; outcome?: string; code?: string; detail?: string; skipped?: number;
  approvals?: { person: string; where: string; yes: boolean }[];
}
interface Problem { file?: string; line?: number; column?: number; message: string }
interface Drop { at: string; reason: string; detail: string }
interface Scene {
  rover: { x: number; y: number; heading: number; speed: number; battery: number };
  plant: { temp: number; level: number; heating: boolean };
  gate_closed: boolean; stop_pressed: boolean; lamp: boolean;
}

/** The latest of each part of the live stream. A part that is not granted never comes. */
interface State {
  index: Index;
  lost?: boolean;
  latch?: { set: boolean; by?: string; reason?: string; at?: string };
  questions?: Question[];
  readings?: Record<string, Reading>;
  entries?: Entry[];
  fault?: string;
  scene?: Scene;
  open?: { id: string; caller: string; target: string; left?: number; stopping?: string }[];
  unstopped?: string[] | null;
  up?: Record<string, boolean>;
  tasks?: { id: string; caller: string; target: string }[];
  budgets?: { kind: string; target: string; caller?: string; of?: string; used: number; max: number; per: number }[];
  links?: { address: string; up: boolean; problem?: string }[];
  rules?: { name: string; heard: number; fired: number; last_fired?: string; last_drop?: Drop; last_miss?: Drop }[];
  approvals?: { stations?: { name: string; problems?: string[] }[]; stop_buttons?: { name: string; state: string }[] };
  config?: { path: string; digest: string; since: string; things: number; advice?: Problem[]; more_advice?: number; rejected?: { at: string; problems: Problem[] } };
}

interface Seat { name: string; role: string; active?: boolean; members?: Seat[] }
interface Run {
  id: string; agent: string; mode: string; caller: string; parent?: string; task?: string; started: string; state: string;
  detail?: string; question?: string; answer?: string; turns: number; calls: number; team?: { members: Seat[] };
  usage: { input_tokens: number; output_tokens: number; cost?: number; unpriced?: boolean };
}
interface JournalEntry {
  kind: string; agent: string; text?: string; run?: Run; input?: Record<string, unknown>; question?: { question: string };
  message?: { role: string; text?: string };
  turn?: { role: string; text?: string; error?: string };
  act?: Result & { target: string; args?: unknown };
}

interface JSON { rawJSON?(text: string): unknown }
