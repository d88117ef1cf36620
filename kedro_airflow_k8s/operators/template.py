"""Renders a pod template, and lays the plugin's own manifest over it."""

import yaml
from kubernetes.client import models as kubernetes_models

from kedro_airflow_k8s.contract.features import PodTemplates
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.templates import Finalize, with_template
from kedro_airflow_k8s.operators.compat import BaseOperator, Context
from kedro_airflow_k8s.operators.project import Extension


class TemplateRenderer(Extension[PodTemplates]):
    """Renders a task's pod template, and lays the task's own manifest over it."""

    def edit_pod(self, pod: Manifest, operator: BaseOperator, context: Context) -> Manifest:
        if not (name := operator.project.workflow.pod_of(operator.task_id).template):
            return pod

        def rendered(finalize: Finalize) -> str:
            jinja = operator.get_template_env().overlay(finalize=finalize)
            return self.project.render(self.settings.texts[name], context, jinja)

        return with_template(pod, rendered, yaml, kubernetes_models)
