"""Applies the base and then the production overlay, and runs the pods that each yields as plain processes."""

import base64
import json
import os
import secrets
import time
from typing import Any

import cluster
from cluster import get, kubectl
from container import Container, image_settings
from shop import SECRET, send, serve
from support import ROOT, expect, http, new_database, until

HOOKRAIL = os.environ["HOOKRAIL_BIN"]
told: list[str] = []


def record(body: bytes, _: dict[str, str]) -> int:
    told.append(json.loads(body)["event"]["type"])
    return 204


def secret(name: str) -> dict[str, str]:
    data = json.loads(kubectl("get", "secret", name, "-ojson"))["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def create(name: str, pod: Any) -> Container:
    container, [spec] = Container(name), pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    # The secrets first, whose paths the settings name.
    for mount in reversed(spec["volumeMounts"]):
        volume = volumes[mount["name"]]
        if "secret" in volume:
            container.mount(mount["mountPath"], secret(volume["secret"]["secretName"]), are_local=True)
        else:
            settings = json.loads(kubectl("get", "configmap", volume["configMap"]["name"], "-ojson"))["data"]
            container.mount(mount["mountPath"], settings)
    container.set_env(image_settings()[1])
    for source in spec["envFrom"]:
        container.env |= secret(source["secretRef"]["name"])
    return container


def url(container: Container, pod: Any, port_name: str, path: str) -> str:
    ports = {port["name"]: port["containerPort"] for port in pod["containers"][0]["ports"]}
    return container.url(ports[port_name], path)


def await_probes(container: Container, pod: Any) -> None:
    probes = [pod["containers"][0][f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    urls = [url(container, pod, probe["port"], probe["path"]) for probe in probes]
    until(f"{container.name} passes its probes", lambda: [http(each)[0] for each in urls], [200] * 3)


def selected(labels: dict[str, str]) -> set[str]:
    pods = get("pods", "--selector", ",".join(f"{key}={value}" for key, value in labels.items()))
    return {pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in pods}


def check_objects(overlay: str, replicas: int) -> None:
    kubectl("delete", "job", "hookrail-migrate", "--ignore-not-found")
    kubectl("apply", "--validate=strict", "--warnings-as-errors", "--kustomize", ROOT / "deploy/kubernetes" / overlay)
    everything = {"gateway", "worker", "migrate"}
    until(
        f"{overlay}: the restricted profile admits each pod",
        lambda: selected({"app.kubernetes.io/name": "hookrail"}),
        everything,
    )
    until(
        "the autoscalers set the replicas", lambda: [d["spec"]["replicas"] for d in get("deployments")], [replicas] * 2
    )
    expect(
        "the services lead to gateways", [selected(s["spec"]["selector"]) for s in get("services")], [{"gateway"}] * 2
    )
    budgets = [selected(budget["spec"]["selector"]["matchLabels"]) for budget in get("poddisruptionbudgets")]
    expect("each deployment has a disruption budget", budgets, [{"gateway"}, {"worker"}])
    policies = [selected(policy["spec"]["podSelector"]["matchLabels"]) for policy in get("networkpolicies")]
    expect("the network policies select their pods", policies, [everything, {"gateway"}, {"worker"}])
    paths = [
        path for ingress in get("ingresses") for rule in ingress["spec"]["rules"] for path in rule["http"]["paths"]
    ]
    routes = [(path["path"], path["backend"]["service"]["name"]) for path in paths]
    expect("the ingress exposes /in/ alone", routes, [("/in/", "hookrail-ingest")])


def check_rollout() -> None:
    def images() -> set[str]:
        pods = get("pods", "--selector", "app.kubernetes.io/component=gateway")
        return {pod["spec"]["containers"][0]["image"] for pod in pods}

    before = images()
    kubectl("rollout", "pause", "deployment/hookrail-gateway")
    check_objects("production", 3)
    expect("the gateways are held back", images(), before)
    kubectl("rollout", "resume", "deployment/hookrail-gateway")
    until("and then follow", lambda: images() > before, True)


def check_pods(overlay: str) -> None:
    variables = {
        "DATABASE_URL": new_database(overlay),
        "AMQP_URL": os.environ["AMQP_URL"],
        "ADMIN_TOKEN": secrets.token_hex(),
        "ONCALL_TOKEN": secrets.token_hex(),
        "PROVIDER_SECRET": SECRET,
        "APP_URL": serve(record),
        "APP_SECRET": SECRET,
    }
    kubectl("delete", "secret", "hookrail", "--ignore-not-found")
    kubectl("create", "secret", "generic", "hookrail", *(f"--from-literal={k}={v}" for k, v in variables.items()))
    pods = {
        owner["metadata"]["name"].removeprefix("hookrail-"): owner["spec"]["template"]["spec"]
        for owner in get("jobs,deployments")
    }
    containers = {role: create(f"{overlay}-{role}", pod) for role, pod in pods.items()}
    arguments = {role: pod["containers"][0]["args"] for role, pod in pods.items()}
    containers["migrate"].run(HOOKRAIL, *arguments["migrate"])
    processes = {role: containers[role].start(HOOKRAIL, *arguments[role]) for role in ("gateway", "worker")}
    for role in processes:
        await_probes(containers[role], pods[role])

    ingest = url(containers["gateway"], pods["gateway"], "ingest", "/in/provider")
    ready = url(containers["gateway"], pods["gateway"], "ops", "/readyz")
    told.clear()
    send(ingest, "o_1", 1, "created")
    until("an event reaches the application", lambda: told, ["order.created"])

    token = secrets.token_hex()
    containers["gateway"].mount("/etc/hookrail-secrets", {"ADMIN_TOKEN": token}, are_local=True)
    stats = url(containers["gateway"], pods["gateway"], "ops", "/api/v1/stats")
    until("a changed secret is taken up", lambda: http(stats, headers={"authorization": f"Bearer {token}"})[0], 200)

    deadline = time.monotonic() + pods["gateway"]["terminationGracePeriodSeconds"]
    processes["gateway"].child.terminate()
    until("after SIGTERM the gateway is not ready", lambda: http(ready)[0], 503)
    expect("it still takes events", send(ingest, "o_1", 2, "confirmed"), 200)
    expect("it ends within its grace period", processes["gateway"].child.wait(deadline - time.monotonic()), 0)
    expect("so does the worker", processes["worker"].stop(pods["worker"]["terminationGracePeriodSeconds"]), 0)


cluster.start()
check_objects("base", 2)
check_pods("base")
check_rollout()
check_pods("production")
