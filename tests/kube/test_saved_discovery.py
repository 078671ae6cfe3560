"""The list of kinds that one process saves for the next."""

import pytest

from upwell import Client, Resource
from upwell.kube import load_config
from upwell.kube.client import saving_discovery, transport_of


class Latecomer(Resource, group="saved.test.upwell.dev", version="v1"):
    pass


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path))
    return tmp_path / "upwell"


async def discover(cluster):
    """Return the kinds that a new client finds, and the status codes of its requests."""
    codes = []
    async with saving_discovery(Client(load_config(cluster.kubeconfig))) as client:
        transport_of(client).on_answer = lambda _, code: codes.append(code)
        return {each.kind for each in await client.resources()}, codes


async def test_it_is_downloaded_again_only_when_it_has_changed(cluster, folder):
    async def is_confirmed():
        kinds, codes = await discover(cluster)
        return kinds if codes == [304, 304] else None

    async def has_the_new_kind():
        return "Latecomer" in (await discover(cluster))[0]

    assert (await discover(cluster))[1] == [200, 200]
    assert {"Pod", "Deployment"} <= await cluster.eventually(is_confirmed)
    await cluster.install(Latecomer)
    await cluster.eventually(has_the_new_kind)


async def test_a_damaged_file_and_a_folder_that_cannot_be_made_do_no_harm(cluster, folder):
    await discover(cluster)
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:-10])
    kinds, codes = await discover(cluster)
    assert ("Deployment" in kinds, codes) == (True, [200, 200])

    folder.rename(folder.with_name("aside"))
    folder.touch()
    assert "Deployment" in (await discover(cluster))[0]
