"""Asking MindInsight's profile routes about the run `./run`."""

BASE = "/v1/mindinsight/profile/"


class Profile:
    def __init__(self, client):
        self.client = client

    def send(self, route, body=None, **query):
        query = {"train_id": "./run", "dir": "./run", "profile": "./profiler"} | query
        return self.client.request("GET" if body is None else "POST", BASE + route, params=query, json=body)

    def __call__(self, route, body=None, **query):
        response = self.send(route, body, **query)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, route, body=None, **query):
        response = self.send(route, body, **query)
        assert response.status_code == 400, response.text
        return response.json()["error_code"]

    def column(self, name, op_type, **conditions):
        table = self("ops/search", {"op_type": op_type, **conditions})
        return [row[table["col_name"].index(name)] for row in table["object"]]
