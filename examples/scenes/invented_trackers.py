"""An invented repository and Linear team that answer as the real services do, for the demo and the tests.

Every person, issue and link here is made up.
"""

import re
from datetime import timedelta, timezone
from urllib.parse import parse_qsl, urlencode, urlsplit

REPO, TEAM = "example/shop", "SHOP"
WEB = f"https://github.example/{REPO}"


class InventedTrackers:
    """Starts with nothing wrong. The methods add to it, and take ages in hours before `now`."""

    def __init__(self, now):
        self.now, self.page_size = now, 100
        self.pulls, self.issues, self.milestones, self.tickets = [], [], [], []
        self.reviews, self.timelines, self.runs, self.workflow_states = {}, {}, {}, {}
        self.team = {
            "cyclesEnabled": True,
            "activeCycle": self.cycle(8, 240),
            "cycles": {"nodes": [self.cycle(7, 576)]},
        }

    def ago(self, hours):
        return f"{(self.now - timedelta(hours=hours)).astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"

    def cycle(self, number, age):
        dates = {"startsAt": self.ago(age), "endsAt": self.ago(age - 336)}
        return {"id": f"cycle-{number}", "number": number, "name": None, **dates}

    def pull(self, number, title, age, reviewers=(), reviews=(), events=(), **fields):
        """A review is (login, state, age) and an event (name, age)."""
        self.pulls.append(
            {"number": number, "title": title, "html_url": f"{WEB}/pull/{number}", "user": {"login": "mara"}}
            | {"created_at": self.ago(age), "draft": False, "requested_reviewers": [{"login": n} for n in reviewers]}
            | fields
        )
        self.reviews[number] = [
            {"user": {"login": login, "type": "Bot" if "[bot]" in login else "User"}, "state": state}
            | {"submitted_at": self.ago(hours)}
            for login, state, hours in reviews
        ]
        self.timelines[number] = [{"event": name, "created_at": self.ago(hours)} for name, hours in events]

    def workflow(self, name, *conclusions, event="push"):
        """Newest first, an hour apart."""
        self.runs[name] = [
            {"conclusion": conclusion, "event": event, "created_at": self.ago(n + 1)}
            | {"html_url": f"{WEB}/actions/runs/{900 - n}"}
            for n, conclusion in enumerate(conclusions)
        ]

    def issue(self, number, title, age, assignee=None, labels=(), state="open", **fields):
        self.issues.append(
            {"number": number, "title": title, "html_url": f"{WEB}/issues/{number}", "state": state}
            | {"updated_at": self.ago(age), "closed_at": self.ago(age) if state == "closed" else None}
            | {"assignee": assignee and {"login": assignee}, "labels": [{"name": name} for name in labels]}
            | fields
        )

    def milestone(self, number, title, due_age, state="open"):
        dates = {"created_at": self.ago(2000), "due_on": self.ago(due_age)}
        closed_at = dates["due_on"] if state == "closed" else None
        self.milestones.append({"number": number, "title": title, "state": state, "closed_at": closed_at, **dates})

    def ticket(self, number, title, state, age, points=None, cycle=8, assignee=None, relations=()):
        """A Linear issue. A relation is (type, the other issue's number, its state)."""
        related = [
            {"type": kind, "createdAt": self.ago(age), "issue": {"identifier": f"{TEAM}-{n}", "state": {"type": other}}}
            for kind, n, other in relations
        ]
        self.tickets.append(
            {"id": f"id-{number}", "identifier": f"{TEAM}-{number}", "title": title, "estimate": points}
            | {"url": f"https://linear.example/issue/{TEAM}-{number}", "updatedAt": self.ago(age), "trashed": None}
            | {"completedAt": self.ago(age) if state == "completed" else None, "state": {"name": state, "type": state}}
            | {"assignee": assignee and {"name": assignee}, "labels": {"nodes": []}}
            | {"inverseRelations": related, "cycle": f"cycle-{cycle}"}
        )

    def github(self, base_url, path):
        """Return the status, the body and the headers."""
        address = urlsplit(path)
        query = dict(parse_qsl(address.query))
        found = re.search(f"/(?:repos/{REPO}|repositories/1)(/.*|)$", address.path)
        if not found:
            return 404, {"message": "Not Found"}, {}
        if not found[1]:
            return 200, {"default_branch": "main"}, {}
        key, rows = self._list(found[1], query)
        page, size = int(query.get("page", 1)), min(self.page_size, int(query["per_page"]))
        following = f"{base_url}/repositories/1{found[1]}?{urlencode({**query, 'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if rows[page * size :] else {}
        shown = rows[(page - 1) * size : page * size]
        return 200, {"total_count": len(rows), key: shown} if key else shown, headers

    def _list(self, path, query):
        number = int(re.sub(r"\D", "", path) or 0)
        if path.endswith("/runs"):
            return "workflow_runs", list(self.runs.values())[number - 1] if query["branch"] == "main" else []
        if path.endswith("/workflows"):
            states = {name: self.workflow_states.get(name, "active") for name in self.runs}
            return "workflows", [{"id": n, "name": name, "state": states[name]} for n, name in enumerate(states, 1)]
        if number:
            return "", (self.reviews if path.endswith("/reviews") else self.timelines)[number]
        if path == "/issues" and "milestone" in query:
            return "", [row for row in self.issues if row.get("milestone") == {"number": int(query["milestone"])}]
        if path == "/issues" and query["state"] == "closed":
            return "", [row for row in self.issues if row["state"] == "closed"]
        open_issues = [row for row in self.issues if row["state"] == "open"]
        as_issues = [{**row, "pull_request": {}} for row in self.pulls]
        return "", {"/pulls": self.pulls, "/milestones": self.milestones, "/issues": open_issues + as_issues}[path]

    def _connection(self, nodes, after, size):
        start = int(after or 0)
        end = start + min(size, self.page_size)
        return {"pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}, "nodes": nodes[start:end]}

    def linear(self, request):
        variables = request["variables"]
        if "team" in variables:
            return {"data": {"teams": {"nodes": [self.team] if variables["team"] == TEAM else []}}}
        if "id" in variables:
            (related,) = (row["inverseRelations"] for row in self.tickets if row["id"] == variables["id"])
            return {"data": {"issue": {"inverseRelations": self._connection(related, variables["after"], 50)}}}
        if "cycle" in variables["filter"]:
            rows = [row for row in self.tickets if row["cycle"] == variables["filter"]["cycle"]["id"]["eq"]]
        elif "number" in variables["filter"]:
            rows = [row for row in self.tickets if int(row["id"][3:]) in variables["filter"]["number"]["in"]]
        else:
            rows = [
                r for r in self.tickets if r["cycle"] == "cycle-8" or r["state"]["type"] in ("started", "unstarted")
            ]
        rows = [{**row, "inverseRelations": self._connection(row["inverseRelations"], None, 10)} for row in rows]
        return {"data": {"issues": self._connection(rows, variables["after"], 50)}}
